import { existsSync } from 'node:fs';
import type { RequestOptions } from 'node:https';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { KubeConfig } from '@kubernetes/client-node';
import { KubeClient } from '../../functions/adapters/kube/client.ts';
import { httpTransport } from '../../functions/adapters/kube/https.ts';
import type { KubeTransport } from '../../functions/adapters/kube/transport.ts';
import { errorMessage, type RetryPorts } from '../../functions/adapters/retry.ts';
import { InputError } from '../errors.ts';

export interface ClusterOptions {
  kubeconfig?: string;
  context?: string;
}

export const SYSTEM_PORTS: RetryPorts = { clock: { now: Date.now, sleep: (ms) => sleep(ms) }, random: Math.random };

export function kubeconfigPaths({ kubeconfig }: ClusterOptions): string[] {
  return kubeconfig ? [kubeconfig] : (process.env.KUBECONFIG || join(homedir(), '.kube', 'config')).split(delimiter);
}

/** As in kubectl, the first file to name a context, cluster or user wins. There is no fallback to localhost. */
export function loadKubeconfig(options: ClusterOptions, advice = 'pass --kubeconfig FILE'): KubeConfig {
  const paths = kubeconfigPaths(options);
  const files = paths.filter((path) => existsSync(path)).map(loadFile);
  if (files.length === 0) throw new InputError(`There is no kubeconfig at ${paths.join(', ')}; ${advice}`);
  const merged = new KubeConfig();
  merged.loadFromOptions({
    clusters: files.flatMap((file) => file.clusters),
    users: files.flatMap((file) => file.users),
    contexts: files.flatMap((file) => file.contexts),
    currentContext: options.context ?? files.find((file) => file.currentContext)?.currentContext ?? '',
  });
  return merged;
}

function loadFile(path: string): KubeConfig {
  const config = new KubeConfig();
  try {
    config.loadFromFile(path);
  } catch (error) {
    // The rest of a parser's message quotes the file, which holds secrets.
    throw new InputError(`${path}: not a usable kubeconfig: ${errorMessage(error).split('\n')[0]}`);
  }
  return config;
}

export function serverOf(config: KubeConfig): string {
  const server = config.getCurrentCluster()?.server;
  if (server) return server;
  const names = config.getContexts().map(({ name }) => name);
  throw new InputError(
    `The kubeconfig has no cluster for context "${config.getCurrentContext() ?? ''}"; ` +
      `pass --context with one of: ${names.join(', ') || '(none)'}`,
  );
}

/** A plugin's token is kept until it expires, so that a command may outlive one. */
export async function transportFor(config: KubeConfig): Promise<KubeTransport> {
  const authenticate = async (): Promise<RequestOptions> => {
    const credentials: RequestOptions = {};
    await config.applyToHTTPSOptions(credentials);
    return credentials;
  };
  const server = serverOf(config);
  // Signing in once first means that a failing plugin is not retried, and that parallel requests do not each start it.
  await authenticate().catch((error: unknown) => {
    throw new InputError(`Cannot sign in to ${server}: ${errorMessage(error)}; check that \`kubectl get nodes\` works`);
  });
  return httpTransport(server, authenticate);
}

export async function connectCluster(config: KubeConfig): Promise<KubeClient> {
  return new KubeClient(await transportFor(config), SYSTEM_PORTS);
}
