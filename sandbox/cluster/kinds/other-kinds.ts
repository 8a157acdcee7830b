import { STORAGE_CLASSES } from '../../../functions/adapters/kube/kinds.ts';
import { sumOf } from '../../../shared/model/collections.ts';
import type {
  ConfigMap,
  Lease,
  LimitRange,
  PersistentVolumeClaim,
  PodDisruptionBudget,
  StorageClass,
} from '../../../shared/model/kube.ts';
import { withoutEmpty } from '../json.ts';
import { badRequest } from '../storage/errors.ts';
import type { Strategy } from '../storage/resource.ts';
import { quantitiesAsText } from './pod-spec.ts';
import type { ClusterEvent, Namespace } from './types.ts';

const CONFIG_MAP_BYTES = 1024 * 1024;
const MICROSECOND_TIME = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}(Z|[+-]\d\d:\d\d)$/;

export const namespaceStrategy: Strategy<Namespace> = {
  normalize: ({ metadata, ...namespace }) => ({
    ...namespace,
    metadata: { ...metadata, labels: { ...metadata.labels, 'kubernetes.io/metadata.name': metadata.name } },
  }),
  admit: (namespace) => ({ ...namespace, spec: { finalizers: ['kubernetes'] }, status: { phase: 'Active' } }),
  markDeleting: (namespace) => ({ ...namespace, status: { phase: 'Terminating' } }),
  hasSpecFinalizers: (namespace) => Boolean(namespace.spec?.finalizers?.length),
};

export const configMapStrategy: Strategy<ConfigMap> = {
  normalize: withoutEmpty,
  problems({ data = {} }): string[] {
    const entries = Object.entries(data).filter(([, value]) => value !== undefined);
    const problems = entries
      .filter(([key, value]) => !/^[-.\w]{1,253}$/.test(key) || typeof value !== 'string')
      .map(([key]) => `data[${key}]: needs a key of letters, digits, '-', '_' and '.', and text as its value`);
    const bytes = sumOf(entries, ([, value]) => Buffer.byteLength(String(value)));
    return bytes > CONFIG_MAP_BYTES ? [`data: Too long: may not be more than ${CONFIG_MAP_BYTES} bytes`] : problems;
  },
};

export const leaseStrategy: Strategy<Lease> = {
  normalize(lease): Lease {
    for (const time of [lease.spec?.acquireTime, lease.spec?.renewTime])
      if (time && !MICROSECOND_TIME.test(time)) throw badRequest(`parsing time "${time}": a Lease needs six decimals`);
    return lease;
  },
  problems: ({ spec }) =>
    (spec?.leaseDurationSeconds ?? 1) > 0 ? [] : ['spec.leaseDurationSeconds: must be greater than 0'],
};

export const eventStrategy: Strategy<ClusterEvent> = {
  problems: ({ involvedObject, metadata }) =>
    (involvedObject?.namespace || 'default') === metadata.namespace
      ? []
      : ['involvedObject.namespace: does not match event.namespace'],
};

export const limitRangeStrategy: Strategy<LimitRange> = {
  normalize(range): LimitRange {
    const limits = range.spec?.limits?.map((limit) => {
      if (limit.type !== 'Container') return limit;
      const { min } = limit as { min?: typeof limit.max };
      const defaults = quantitiesAsText({ ...limit.max, ...limit.default });
      const defaultRequest = quantitiesAsText({ ...min, ...defaults, ...limit.defaultRequest });
      return withoutEmpty({ ...limit, default: defaults, defaultRequest });
    });
    return { ...range, spec: { limits } };
  },
};

export const budgetStrategy: Strategy<PodDisruptionBudget> = {
  normalize: (budget) => ({
    ...budget,
    spec: budget.spec ?? {},
    status: budget.status ?? { disruptionsAllowed: 0, currentHealthy: 0, desiredHealthy: 0, expectedPods: 0 },
  }),
  problems({ spec }): string[] {
    const given = [spec.minAvailable, spec.maxUnavailable].filter((value) => value !== undefined && value !== null);
    if (given.length > 1) return ['spec: minAvailable and maxUnavailable cannot be both set'];
    return given
      .filter((value) => !(typeof value === 'number' ? /^\d+$/ : /^(100|\d?\d)%$/).test(String(value)))
      .map((value) => `spec: ${JSON.stringify(value)} must be a whole number, or a percentage such as "25%"`);
  },
};

export const storageClassStrategy: Strategy<StorageClass> = {
  normalize: (storageClass) => ({ volumeBindingMode: 'Immediate', ...storageClass }),
  problems: ({ provisioner }) => (provisioner ? [] : ['provisioner: Required value']),
};

export const volumeClaimStrategy: Strategy<PersistentVolumeClaim> = {
  admit(claim, store): PersistentVolumeClaim {
    const fallback = store
      .list(STORAGE_CLASSES)
      .find(({ metadata }) => metadata.annotations?.['storageclass.kubernetes.io/is-default-class'] === 'true');
    const storageClassName = claim.spec?.storageClassName ?? fallback?.metadata.name;
    return { ...claim, spec: { ...claim.spec, storageClassName }, status: { phase: 'Pending' } };
  },
};
