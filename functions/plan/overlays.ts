import { canonicalJson } from '../../shared/model/hash.ts';
import type { NodeOverlay } from '../../shared/model/karpenter.ts';
import { overlayStatus } from '../../shared/snapshot/overlays/status.ts';
import type { Snapshot } from '../../shared/snapshot/types.ts';
import { NODE_OVERLAYS } from '../adapters/kube/kinds.ts';
import type { PlanContext } from './context.ts';

export async function reportOverlay({ kube }: PlanContext, snapshot: Snapshot, overlay: NodeOverlay): Promise<void> {
  const status = overlayStatus(snapshot, overlay);
  if (canonicalJson(status) !== canonicalJson(overlay.status))
    await kube.patch(NODE_OVERLAYS, overlay.metadata, { status }, 'status');
}
