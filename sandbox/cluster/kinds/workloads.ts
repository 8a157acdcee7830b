import { matchesSelector } from '../../../shared/model/selectors.ts';
import { isEqual, withoutEmpty } from '../json.ts';
import { labelProblems } from '../storage/metadata.ts';
import type { Strategy } from '../storage/resource.ts';
import { specProblems, withSpecDefaults } from './pod-spec.ts';
import type { Job, Workload } from './types.ts';

type AnyWorkload = Workload<{ replicas?: number; parallelism?: number }>;

function withDefaults<T extends Workload>(workload: T, defaults: object): T {
  const spec = withoutEmpty(workload.spec ?? {});
  const template = { ...spec.template, spec: withSpecDefaults(spec.template?.spec) };
  return { ...workload, spec: { ...defaults, ...spec, template }, status: workload.status ?? {} };
}

function problems({ spec }: AnyWorkload, before: AnyWorkload | undefined): string[] {
  const labels = spec.template.metadata?.labels;
  const found = [
    ...specProblems('spec.template.spec', spec.template.spec),
    ...labelProblems('spec.template.metadata.labels', labels),
  ];
  if (!spec.selector) found.push('spec.selector: Required value');
  else if (!matchesSelector(spec.selector, labels))
    found.push('spec.template.metadata.labels: `selector` does not match template `labels`');
  if (before && !isEqual(spec.selector, before.spec.selector)) found.push('spec.selector: field is immutable');
  if (spec.replicas !== undefined && !(Number.isInteger(spec.replicas) && spec.replicas >= 0))
    found.push(`spec.replicas: ${JSON.stringify(spec.replicas)} must be a whole number, 0 or more`);
  return found;
}

export const replicatedStrategy: Strategy<AnyWorkload> = {
  normalize: (workload) => withDefaults(workload, { replicas: 1 }),
  problems,
};

export const daemonSetStrategy: Strategy<AnyWorkload> = {
  normalize: (workload) => withDefaults(workload, {}),
  problems,
};

export const jobStrategy: Strategy<Job> = {
  normalize: (job) =>
    withDefaults(job, {
      parallelism: 1,
      backoffLimit: 6,
      completions: job.spec?.parallelism === undefined ? 1 : undefined,
    }),

  admit(job): Job {
    const { name, uid = '' } = job.metadata;
    const matchLabels = { 'batch.kubernetes.io/controller-uid': uid };
    const { template } = job.spec;
    const added = { ...matchLabels, 'batch.kubernetes.io/job-name': name, 'controller-uid': uid, 'job-name': name };
    const metadata = { ...template.metadata, labels: { ...template.metadata?.labels, ...added } };
    return { ...job, spec: { ...job.spec, selector: { matchLabels }, template: { ...template, metadata } } };
  },

  problems: (job, before) =>
    job.spec.template.spec.restartPolicy === 'Always'
      ? ['spec.template.spec.restartPolicy: Required value: "OnFailure" or "Never"']
      : problems(job, before),
};
