import { DeleteLaunchTemplateCommand } from '@aws-sdk/client-ec2';
import { isMissingTemplate } from '../../shared/launch/failures.ts';
import { type StoredTemplate, TEMPLATE_PREFIX, unusedTemplates } from '../../shared/launch/unused-templates.ts';
import { TAG } from '../../shared/model/names.ts';
import { ownedByCluster } from '../adapters/ec2/instances.ts';
import { findTemplates } from '../adapters/ec2/templates.ts';
import { whyObserving } from '../adapters/handover.ts';
import type { KubeClient } from '../adapters/kube/client.ts';
import { NODE_CLAIMS } from '../adapters/kube/kinds.ts';
import { callAws, errorCode } from '../adapters/retry.ts';
import type { Ports } from '../ports.ts';

/** Within EC2's burst of 50. The rest wait for the next run. */
const MOST_DELETIONS = 40;

/** A launch that loses its template between this read and its own call makes it again, and retries. */
export async function cleanTemplates(ports: Ports<'ec2'>, kube: KubeClient): Promise<void> {
  // Templates are read first, as one that is made after the claims are read must not look unused.
  const templates = await listTemplates(ports);
  if (unusedTemplates(templates, [], ports.clock.now()).length === 0) return;
  const claims = await kube.list(NODE_CLAIMS);
  if (await whyObserving(ports, kube, claims)) return;
  for (const { name } of unusedTemplates(templates, claims, ports.clock.now()).slice(0, MOST_DELETIONS)) {
    try {
      await callAws(ports, () => ports.aws.ec2.send(new DeleteLaunchTemplateCommand({ LaunchTemplateName: name })));
      ports.logger.info('Deleted an unused launch template', { name });
    } catch (error) {
      if (!isMissingTemplate({ code: errorCode(error), message: '' })) throw error;
    }
  }
}

/** Karpenter's templates have the same tags, and another prefix. */
async function listTemplates(ports: Ports<'ec2'>): Promise<StoredTemplate[]> {
  const filters = [{ Name: 'launch-template-name', Values: [`${TEMPLATE_PREFIX}*`] }, ownedByCluster(ports)];
  return (await findTemplates(ports, filters)).map(({ LaunchTemplateName = '', CreateTime, Tags }) => ({
    name: LaunchTemplateName,
    poolName: Tags?.find((tag) => tag.Key === TAG.nodePool)?.Value,
    createdAtMs: CreateTime?.getTime() ?? ports.clock.now(),
  }));
}
