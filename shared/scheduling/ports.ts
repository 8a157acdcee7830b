import type { PodSpec } from '../model/kube.ts';
import { isSidecar } from './requests.ts';

export interface HostPort {
  port: number;
  protocol: string;
  address: string;
}

const EVERY_ADDRESS = '0.0.0.0';

/** On the host network the API server turns each container port into a host port; templates do not show that. */
export function hostPortsOf(spec: PodSpec): HostPort[] {
  if (!spec.containers?.some(({ ports }) => ports) && !spec.initContainers?.some(({ ports }) => ports)) return [];
  return [...(spec.containers ?? []), ...(spec.initContainers ?? []).filter(isSidecar)]
    .flatMap((container) => container.ports ?? [])
    .map((entry) => ({
      port: entry.hostPort || (spec.hostNetwork ? (entry.containerPort ?? 0) : 0),
      protocol: entry.protocol || 'TCP',
      address: entry.hostIP || EVERY_ADDRESS,
    }))
    .filter((entry) => entry.port > 0);
}

export function clashingPort(wanted: readonly HostPort[], taken: readonly HostPort[]): HostPort | undefined {
  return wanted.find((a) =>
    taken.some(
      (b) =>
        a.port === b.port &&
        a.protocol === b.protocol &&
        (a.address === b.address || a.address === EVERY_ADDRESS || b.address === EVERY_ADDRESS),
    ),
  );
}
