import type { Pod } from '../model/kube.ts';
import { keyOf } from '../model/pods.ts';

/** Nothing tells which other node has the devices that such a pod has claimed, so it could be left with none. */
export function resourceClaimRefusal(tenants: readonly Pod[]): string | undefined {
  const pod = tenants.find(({ spec }) => spec.resourceClaims?.length);
  return pod && `pod ${keyOf(pod)} has resource claims, and dynamic resource allocation is not supported`;
}
