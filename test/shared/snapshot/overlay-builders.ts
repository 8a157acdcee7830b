import { oneOf } from '../../builders.ts';

export const family = (...names) => oneOf('karpenter.k8s.aws/instance-family', ...names);

export function overlay(name, requirements, spec) {
  return {
    apiVersion: 'karpenter.sh/v1alpha1',
    kind: 'NodeOverlay',
    metadata: { name },
    spec: { requirements, ...spec },
  };
}
