import * as z from 'zod/mini';
import { conditions, integer, optional, required, resourceList, text, withRules } from './fields.ts';

export const ACTIVE_CAPACITY = 'buffer.x-k8s.io/active-capacity';

const LARGEST_INT32 = 2 ** 31 - 1;

const podTemplateRef = z.strictObject({ name: required(text, "A PodTemplate in the buffer's namespace.") });

const scalableRef = z.strictObject({
  apiGroup: optional(z.string(), 'The API group of the workload.'),
  kind: required(text, 'Deployment, StatefulSet or ReplicaSet.'),
  name: required(text, "A workload in the buffer's namespace."),
});

export const capacityBufferSpec = withRules(
  z.strictObject({
    podTemplateRef: optional(podTemplateRef, 'The pod to keep room for.'),
    scalableRef: optional(scalableRef, 'The workload whose pods to keep room for.'),
    replicas: optional(integer(0, LARGEST_INT32), 'How many pods to keep room for.'),
    percentage: optional(integer(0, LARGEST_INT32), "How many pods to keep room for, as a share of the workload's."),
    limits: optional(resourceList, 'Caps on the summed requests of those pods, by resource.'),
    provisioningStrategy: optional(z.string(), 'How the room is kept.', ACTIVE_CAPACITY),
  }),
  {
    message: 'podTemplateRef needs a size; set replicas or limits',
    cel: 'has(self.replicas) || has(self.limits) || !has(self.podTemplateRef)',
    isMet: ({ podTemplateRef, replicas, limits }) => !podTemplateRef || replicas !== undefined || limits !== undefined,
  },
  {
    message: 'podTemplateRef and scalableRef cannot be combined; keep one',
    cel: '!has(self.podTemplateRef) || !has(self.scalableRef)',
    isMet: ({ podTemplateRef, scalableRef }) => !podTemplateRef || !scalableRef,
  },
);

export const capacityBufferStatus = z.strictObject({
  conditions: optional(conditions, 'Whether the room is there, and why not.'),
  podTemplateRef: optional(podTemplateRef, 'The PodTemplate that was last read.'),
  podTemplateGeneration: optional(integer(0), 'Its generation then.'),
  provisioningStrategy: optional(z.string(), 'The strategy in use.'),
  replicas: optional(integer(0), 'How many pods room is kept for.'),
});
