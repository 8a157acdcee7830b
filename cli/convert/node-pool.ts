import type { Draft } from './draft.ts';

export const CLASS_REF = 'spec.template.spec.nodeClassRef';
export const KUBELET = 'spec.template.spec.kubelet';

/** From v1beta1, or from a v1 pool that still has v1beta1's fields. Leaves the kubelet settings, which go to a class. */
export function convertNodePool(draft: Draft): void {
  const isOld = draft.object.apiVersion !== 'karpenter.sh/v1';
  draft.set('apiVersion', 'karpenter.sh/v1');

  const expireAfter = draft.get('spec.disruption.expireAfter');
  draft.move('spec.disruption.expireAfter', 'spec.template.spec.expireAfter');
  if (expireAfter !== undefined && expireAfter !== 'Never')
    draft.note('spec.disruption.expireAfter', 'expiry no longer waits for budgets or a replacement before it drains');
  draft.move('spec.disruption.maxDisruptions', 'spec.disruption.budgets', (nodes) => [{ nodes: String(nodes) }]);

  const isRenamed = draft.get('spec.disruption.consolidationPolicy') === 'WhenUnderutilized';
  if (isRenamed) draft.set('spec.disruption.consolidationPolicy', 'WhenEmptyOrUnderutilized');
  // Karpenter's v1 CRD requires it, and this value keeps the behaviour.
  if ((isOld || isRenamed) && draft.get('spec.disruption') && !draft.get('spec.disruption.consolidateAfter'))
    draft.set('spec.disruption.consolidateAfter', '0s');

  if (Object.keys(draft.fields('spec.template.spec.resources')).length === 0)
    draft.take('spec.template.spec.resources');
  draft.drop('spec.template.spec.resources', 'the autoscaler sets it on each claim');
  if (draft.take(`${KUBELET}.containerRuntime`) !== undefined) {
    const from = draft.movedFields.find(({ to }) => to === KUBELET)?.from ?? KUBELET;
    draft.note(`${from}.containerRuntime`, 'not carried over: containerd is the only runtime');
  }
  convertClassReference(draft);
}

function convertClassReference(draft: Draft): void {
  const { apiVersion, ...reference } = draft.fields(CLASS_REF);
  if (reference.name === undefined) return;
  const group = typeof apiVersion === 'string' ? apiVersion.split('/')[0] : 'karpenter.k8s.aws';
  draft.set(CLASS_REF, { group, kind: 'EC2NodeClass', ...reference });
  if (reference.kind === 'AWSNodeTemplate') draft.set(`${CLASS_REF}.kind`, 'EC2NodeClass');
}
