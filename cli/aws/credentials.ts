import { defaultProvider } from '@aws-sdk/credential-provider-node';
import type { AwsCredentialIdentity } from '@smithy/types';
import { errorMessage } from '../../functions/adapters/retry.ts';
import { InputError } from '../errors.ts';

const METADATA_OFF = 'AWS_EC2_METADATA_DISABLED';
const RENEW_BEFORE_MS = 5 * 60_000;

let searches = 0;
let usersSetting: string | undefined;

/**
 * The SDK would end its search at the instance metadata service, which is asked only if the user has set the variable to
 * "false". It is set just for the search, or a kubeconfig's credential plugin would inherit it.
 */
export async function withoutMetadataService<T>(search: () => Promise<T>): Promise<T> {
  if (searches++ === 0) usersSetting = process.env[METADATA_OFF];
  process.env[METADATA_OFF] = usersSetting || 'true';
  try {
    return await search();
  } finally {
    if (--searches === 0) {
      if (usersSetting === undefined) delete process.env[METADATA_OFF];
      else process.env[METADATA_OFF] = usersSetting;
    }
  }
}

/** The user's credentials, found on first use and again when they are about to expire. */
export function userCredentials(region: string, profile?: string): () => Promise<AwsCredentialIdentity> {
  let found: Promise<AwsCredentialIdentity> | undefined;
  return async () => {
    const previous = found;
    const expiresAtMs = previous ? ((await previous.catch(() => undefined))?.expiration?.getTime() ?? Infinity) : 0;
    const isDue = expiresAtMs - Date.now() < RENEW_BEFORE_MS;
    if (!found || (isDue && found === previous)) found = search(region, profile);
    return found;
  };
}

async function search(region: string, profile?: string): Promise<AwsCredentialIdentity> {
  try {
    // A reused provider would renew in the background, where it could ask the metadata service.
    return await withoutMetadataService(() =>
      defaultProvider({ profile, clientConfig: { region, defaultsMode: 'standard' } })(),
    );
  } catch (error) {
    const name = profile ?? process.env.AWS_PROFILE;
    throw new InputError(
      `There are no usable AWS credentials${name ? ` for profile "${name}"` : ''}: ${errorMessage(error)}. ` +
        `Sign in, or choose a profile with --profile or AWS_PROFILE; to use an instance's role, set ${METADATA_OFF}=false`,
    );
  }
}
