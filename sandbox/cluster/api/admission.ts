import { ADMISSION_BINDINGS, ADMISSION_POLICIES } from '../../../functions/install/admission-policies.ts';
import type { KubeObject } from '../../../shared/model/kube.ts';
import { forbidden } from '../storage/errors.ts';
import type { Store } from '../storage/store.ts';
import type { Route } from './route.ts';

interface PolicyObject extends KubeObject {
  spec?: {
    policyName?: string;
    matchConstraints?: { resourceRules?: { resources?: string[]; operations?: string[]; resourceNames?: string[] }[] };
  };
}

/**
 * The simulated cluster evaluates no CEL, and has no dry runs. It refuses the dry run of a creation that a bound policy
 * matches by name, which is how the installer learns that its policy is in force.
 */
export function admitDryRun(store: Store, { verb, target }: Route, name: string): void {
  for (const binding of verb === 'create' ? (store.list(ADMISSION_BINDINGS) as PolicyObject[]) : []) {
    const policy: PolicyObject | undefined = store.get(ADMISSION_POLICIES, binding.spec?.policyName ?? '');
    const isMatched = policy?.spec?.matchConstraints?.resourceRules?.some(
      ({ resources, operations, resourceNames }) =>
        resources?.includes(target.plural) && operations?.includes('CREATE') && resourceNames?.includes(name),
    );
    const by = `ValidatingAdmissionPolicy '${policy?.metadata.name}' with binding '${binding.metadata.name}'`;
    if (isMatched) throw forbidden(target, name, `${by} denied request`);
  }
}
