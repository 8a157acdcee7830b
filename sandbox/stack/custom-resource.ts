import { randomId } from '../random.ts';
import type { Stack } from './stack.ts';
import { type Attributes, isObject } from './template.ts';

const LARGEST_RESPONSE_BYTES = 4096;

interface Response {
  Status?: string;
  Reason?: string;
  RequestId?: string;
  PhysicalResourceId?: string;
  Data?: Attributes;
}

/** Sends a Create request to the resource's function, and checks its answer against CloudFormation's rules. */
export async function createCustomResource(
  stack: Stack,
  id: string,
  type: string,
  properties: Attributes,
): Promise<Attributes> {
  const requestId = randomId(stack.options.runtime.random);
  const url = `https://cloudformation.invalid/${requestId}`;
  await stack.functionAt(String(properties.ServiceToken)).invoke({
    RequestType: 'Create',
    ServiceToken: properties.ServiceToken,
    ResponseURL: url,
    StackId: stack.id,
    RequestId: requestId,
    LogicalResourceId: id,
    ResourceType: type,
    ResourceProperties: withStrings(properties),
  });
  const body = stack.responses.get(url);
  if (body === undefined) throw new Error(`${id} sent CloudFormation no answer`);
  const response = JSON.parse(body) as Response;
  if (response.Status !== 'SUCCESS') throw new Error(`${id} failed: ${response.Reason}`);
  if (
    Buffer.byteLength(body) > LARGEST_RESPONSE_BYTES ||
    response.RequestId !== requestId ||
    !response.PhysicalResourceId
  )
    throw new Error(`${id} sent an answer that CloudFormation would refuse: ${body}`);
  return { ...response.Data, Ref: response.PhysicalResourceId };
}

/** Numbers and booleans reach a custom resource as strings. */
function withStrings(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withStrings);
  if (!isObject(value)) return String(value);
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, withStrings(item)]));
}
