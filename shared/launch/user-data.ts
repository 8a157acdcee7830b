import { FAMILIES, familyNameOf } from '../catalog/families.ts';
import type { Boot } from './boot.ts';
import { bottlerocketUserData } from './bottlerocket.ts';
import { nodeadmUserData } from './nodeadm.ts';
import { LaunchRefusal } from './refusal.ts';
import { powershellUserData, shellUserData } from './scripts.ts';

/** EC2's limit, before base64. */
export const MOST_USER_DATA_BYTES = 16_384;

const WRITERS = {
  nodeadm: nodeadmUserData,
  shell: shellUserData,
  toml: bottlerocketUserData,
  powershell: powershellUserData,
};

export function userDataOf(boot: Boot): string {
  const { spec } = boot.nodeClass;
  const { bootstrap } = FAMILIES[familyNameOf(spec)];
  const text = bootstrap ? WRITERS[bootstrap](boot) : (spec.userData ?? '');
  const bytes = byteLength(text);
  if (bytes <= MOST_USER_DATA_BYTES) return text;
  throw new LaunchRefusal(
    `the user data takes ${bytes} bytes, ${byteLength(spec.userData)} of them from userData, ` +
      `and EC2 allows ${MOST_USER_DATA_BYTES}; have userData download its long parts, or give the pool fewer labels and taints`,
  );
}

export function byteLength(text: string | undefined): number {
  return new TextEncoder().encode(text).length;
}
