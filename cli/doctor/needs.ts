// The roles, keys and parameters that EC2NodeClasses name, and that the stack must be granted.
import { isWindows } from '../../shared/catalog/families.ts';
import { blockDevicesOf } from '../../shared/catalog/volumes.ts';
import type { EC2NodeClass } from '../../shared/model/karpenter.ts';
import { note, type Outcome } from './result.ts';

const distinct = (values: (string | undefined)[]): string[] => [...new Set(values.flatMap((value) => value || []))];

export function keysOf(classes: readonly EC2NodeClass[]): string[] {
  return distinct(classes.flatMap(({ spec }) => (spec.blockDeviceMappings ?? []).map(({ ebs }) => ebs?.kmsKeyID)));
}

/** A launch also encrypts those of the image's volumes that the class does not list. */
export function usesDefaultKey({ spec }: EC2NodeClass): boolean {
  const devices = blockDevicesOf(spec);
  return devices.length === 0 || devices.some(({ ebs }) => !ebs?.kmsKeyID && ebs?.encrypted !== false);
}

/** AWS's public parameters are left out, because every stack may read them. */
export function parametersOf(classes: readonly EC2NodeClass[]): string[] {
  const named = classes.flatMap(({ spec }) => (spec.amiSelectorTerms ?? []).map((term) => term.ssmParameter));
  return distinct(named).filter((name) => !/(^|:parameter)\/aws\/service\//.test(name));
}

/** Lists the grants that the classes need, for when AWS cannot be asked whether those resources exist. */
export function listNeeds(classes: readonly EC2NodeClass[]): Outcome[] {
  const rolesOf = (some: EC2NodeClass[]): string[] =>
    distinct(some.map(({ spec }) => spec.role)).filter((role) => !role.startsWith('DovetailNodeRole-'));
  const profiles = distinct(classes.map(({ spec }) => spec.instanceProfile));
  const needs: [what: string, prop: string, names: string[]][] = [
    ['role', 'nodeRoleName or extraNodeRoleNames', rolesOf(classes.filter(({ spec }) => !isWindows(spec)))],
    ['Windows role', 'windowsNodeRoleNames', rolesOf(classes.filter(({ spec }) => isWindows(spec)))],
    ['instance profile', 'instanceProfiles, as PROFILE=ROLE', profiles],
    ['KMS key', 'ebsKmsKeyArns, by its ARN', keysOf(classes)],
    ['SSM parameter', 'ssmParameters', parametersOf(classes)],
  ];
  return needs.flatMap(([what, prop, names]) =>
    names.map((name) => note(`An EC2NodeClass names the ${what} ${name}`, `Give it to the stack in ${prop}`)),
  );
}
