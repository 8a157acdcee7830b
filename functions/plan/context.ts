import type { Catalog } from '../../shared/model/catalog.ts';
import type { Proposal } from '../../shared/model/move.ts';
import type { Compute } from '../adapters/compute.ts';
import type { KubeClient } from '../adapters/kube/client.ts';
import type { Ports } from '../ports.ts';

export type PlanPorts = Ports<'eks' | 'ec2' | 's3' | 'sfn' | 'sqs'>;

/** What a batch of messages asks for. Beyond this they only wake us. */
export interface News {
  isSweep: boolean;
  proposals: Proposal[];
  podEvents: Record<string, number>;
}

export interface PlanContext {
  ports: PlanPorts;
  kube: KubeClient;
  compute: Compute;
  catalog: Catalog;
  news: News;
}

export const CONCURRENT_WRITES = 16;
