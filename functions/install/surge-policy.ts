// RBAC cannot limit what a patch changes. This admission policy lets the functions start and undo a surge, and no more.

import { SURGED } from '../../shared/guards/surge/record.ts';
import { INSTALLED_BY_US } from '../../shared/model/crds.ts';
import type { KubeObject } from '../../shared/model/kube.ts';
import { ANNOTATION, LABEL, NAMESPACE } from '../../shared/model/names.ts';
import type { KubeClient } from '../adapters/kube/client.ts';
import { CONFIG_MAPS, type Kind, kind, PODS, pathOf } from '../adapters/kube/kinds.ts';
import type { Status } from '../adapters/kube/transport.ts';
import { RUNTIME_GROUP } from '../contracts/settings.ts';

export const SURGE_NAME = 'dovetail-surge';
const API_VERSION = 'admissionregistration.k8s.io/v1';
export const ADMISSION_POLICIES = kind(API_VERSION, 'ValidatingAdmissionPolicy', 'validatingadmissionpolicies');
export const ADMISSION_BINDINGS = kind(
  API_VERSION,
  'ValidatingAdmissionPolicyBinding',
  'validatingadmissionpolicybindings',
);
/** The policy refuses anyone a ConfigMap of this name, which shows that the API server has loaded it. */
const PROBE = 'dovetail-surge-probe';

const IS_POD = "request.resource.resource == 'pods'";
const HASH = `'${LABEL.podTemplateHash}'`;

/** `object` and `oldObject` give the variables `newLabels` and `oldLabels`, and so on. */
const VARIABLES = Object.entries({ old: 'oldObject', new: 'object' }).flatMap(([age, object]) => [
  { name: `${age}Labels`, expression: `${object}.metadata.?labels.orValue({})` },
  { name: `${age}Annotations`, expression: `${object}.metadata.?annotations.orValue({})` },
  { name: `${age}Owners`, expression: `${object}.metadata.?ownerReferences.orValue([])` },
]);

function sameExcept(map: string, key: string): string {
  const within = (a: string, b: string): string => `${a}.all(k, k == ${key} || (k in ${b} && ${b}[k] == ${a}[k]))`;
  const [before, after] = [`variables.old${map}`, `variables.new${map}`];
  return `${within(before, after)} && ${within(after, before)}`;
}

function sameFields(a: string, b: string, fields: string[]): string {
  return fields.map((field) => `${a}.?${field} == ${b}.?${field}`).join(' && ');
}

/** The pod is controlled by the ReplicaSet that its hash names. */
function inReplicaSet(age: string): string {
  const hash = `variables.${age}Labels[?${HASH}].orValue('${SURGED}')`;
  const owner = `o.kind == 'ReplicaSet' && o.?controller.orValue(false) && o.name.endsWith('-' + ${hash})`;
  return `${hash} != '${SURGED}' && !${hash}.contains('-') && variables.${age}Owners.exists(o, ${owner})`;
}

function surged(age: string): string {
  const isControlled = `variables.${age}Owners.exists(o, o.?controller.orValue(false))`;
  return `variables.${age}Labels[?${HASH}].orValue('') == '${SURGED}' && !${isControlled}`;
}

const IS_SAME_OWNER = sameFields('a', 'b', ['apiVersion', 'kind', 'name', 'uid', 'blockOwnerDeletion']);
/** By what the functions may not do. */
const RULES = {
  [`create the ConfigMap ${PROBE}`]: IS_POD,
  "change a pod's spec": 'dyn(object).spec == dyn(oldObject).spec',
  [`change any label of a pod but ${LABEL.podTemplateHash}`]: sameExcept('Labels', HASH),
  [`change any annotation of a pod but ${ANNOTATION.surgeRecord}`]: sameExcept(
    'Annotations',
    `'${ANNOTATION.surgeRecord}'`,
  ),
  "change a pod's finalizers or generateName": sameFields('object.metadata', 'oldObject.metadata', [
    'finalizers',
    'generateName',
  ]),
  "change a pod's owners": [
    'size(variables.oldOwners) == size(variables.newOwners)',
    `variables.oldOwners.all(a, variables.newOwners.exists(b, ${IS_SAME_OWNER}))`,
    `variables.newOwners.all(b, variables.oldOwners.exists(a, ${IS_SAME_OWNER}))`,
  ].join(' && '),
  'do more than take a pod out of its ReplicaSet, or put it back': `(${inReplicaSet('old')} && ${surged('new')}) || (${surged('old')} && ${inReplicaSet('new')})`,
};

export function buildSurgePolicy(): [Kind, KubeObject & { spec: object }][] {
  const metadata = { name: SURGE_NAME, labels: { ...INSTALLED_BY_US } };
  const core = { apiGroups: [''], apiVersions: ['v1'] };
  const resourceRules = [
    { ...core, resources: [PODS.plural], operations: ['UPDATE'] },
    { ...core, resources: [CONFIG_MAPS.plural], operations: ['CREATE'], resourceNames: [PROBE] },
  ];
  const isOurs = `'${RUNTIME_GROUP}' in request.userInfo.?groups.orValue([])`;
  const spec = {
    failurePolicy: 'Fail',
    matchConstraints: { resourceRules },
    matchConditions: [{ name: 'dovetail', expression: `!(${IS_POD}) || ${isOurs}` }],
    variables: VARIABLES,
    validations: Object.entries(RULES).map(([deed, expression]) => ({
      expression,
      message: `Dovetail may not ${deed}`,
      reason: 'Forbidden',
    })),
  };
  return [
    [ADMISSION_POLICIES, { metadata, spec }],
    [ADMISSION_BINDINGS, { metadata, spec: { policyName: SURGE_NAME, validationActions: ['Deny'] } }],
  ];
}

export async function isSurgePolicyInForce(kube: KubeClient): Promise<boolean> {
  const { body } = await kube.send({
    method: 'POST',
    path: `${pathOf(CONFIG_MAPS, { namespace: NAMESPACE })}?dryRun=All`,
    body: { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: PROBE } },
  });
  return (body as Partial<Status> | undefined)?.message?.includes(`Policy '${SURGE_NAME}' with binding`) ?? false;
}
