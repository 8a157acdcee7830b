import { formatResources } from '../../shared/model/resources.ts';
import { previewPlan } from '../../shared/preview/plan.ts';
import type { Buffer } from '../../shared/provisioning/buffers/pods.ts';
import { requestsOf } from '../../shared/scheduling/requests.ts';
import type { Snapshot } from '../../shared/snapshot/types.ts';
import type { Answer } from './explanation.ts';

export function explainBuffer(snapshot: Snapshot, { key, chunks, problem }: Buffer): Answer {
  if (problem) return { summary: 'keeps no room', reasons: [problem.message], facts: [] };
  const { buffers, launches } = previewPlan(snapshot);
  const { ready = 0, nodes = [], reasons = [] } = buffers.find(({ buffer }) => buffer === key) ?? {};
  const purchases = launches.flatMap(({ nodePool, instanceType, capacityType, headroom }) =>
    headroom?.[key]
      ? `NodePool ${nodePool} would launch ${instanceType} (${capacityType}) with room for ${headroom[key]}`
      : [],
  );
  const sizes = chunks.slice(0, 1).map((chunk) => {
    const requests = Object.entries(formatResources(requestsOf(chunk))).filter(([name]) => name !== 'pods');
    return `A chunk requests ${requests.map(([name, amount]) => `${amount} of ${name}`).join(', ') || 'nothing'}`;
  });
  return {
    summary: `has room for ${ready} of its ${chunks.length} chunks`,
    reasons: [...purchases, ...reasons],
    facts: [...sizes, ...(nodes.length > 0 ? [`Its room is on ${nodes.join(', ')}`] : [])],
  };
}
