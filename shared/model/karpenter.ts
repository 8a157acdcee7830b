// The objects of Karpenter's API. Their fields are defined in schemas/.

import type * as z from 'zod/mini';
import type { KubeObject } from './kube.ts';
import type { capacityBufferSpec, capacityBufferStatus } from './schemas/capacity-buffer.ts';
import type { nodeClaimSpec, nodeClaimStatus } from './schemas/node-claim.ts';
import type { nodeClassSpec } from './schemas/node-class.ts';
import type { nodeClassStatus } from './schemas/node-class-status.ts';
import type { nodeOverlaySpec, nodeOverlayStatus } from './schemas/node-overlay.ts';
import type { nodePoolSpec, nodePoolStatus } from './schemas/node-pool.ts';

interface Resource<Spec, Status> extends KubeObject {
  spec: z.infer<Spec>;
  status?: z.infer<Status>;
}

export type NodePool = Resource<typeof nodePoolSpec, typeof nodePoolStatus>;
export type NodeClaim = Resource<typeof nodeClaimSpec, typeof nodeClaimStatus>;
export type EC2NodeClass = Resource<typeof nodeClassSpec, typeof nodeClassStatus>;
export type NodeOverlay = Resource<typeof nodeOverlaySpec, typeof nodeOverlayStatus>;
export type CapacityBuffer = Resource<typeof capacityBufferSpec, typeof capacityBufferStatus>;

export type NodeClassSpec = EC2NodeClass['spec'];
export type NodePoolSpec = NodePool['spec'];
export type Disruption = NonNullable<NodePoolSpec['disruption']>;
export type Budget = NonNullable<Disruption['budgets']>[number];
