import { createServer } from 'node:http';
import { describe, expect, it, onTestFinished } from 'vitest';
import { explain } from '../../cli/commands/explain.ts';
import { makePlan } from '../../cli/commands/plan.ts';
import { renderPlan } from '../../cli/plan/render.ts';
import { deployment, NOW, nodeClass, nodePool, oneOf, ourNode, pod } from '../builders.ts';
import { folderWith } from './files.ts';

const planOf = (...objects) => makePlan({ filename: [folderWith({ 'in.json': objects.flat() })], now: NOW });

describe('plan from files', () => {
  it('launches for a Deployment, and says what cannot be placed', async () => {
    const plan = await planOf(nodePool(), nodeClass(), deployment('web', 2), deployment('huge', 5, { cpu: '999' }));
    expect(plan.launches.flatMap(({ pods }) => pods)).toEqual(['default/web-0', 'default/web-1']);
    expect(plan.unschedulable).toHaveLength(5);
    expect(plan.costPerHour).toEqual({ before: 0, after: plan.launches[0].pricePerHour });

    const text = renderPlan(plan);
    expect(text).toMatch(
      /^Cost +\$0\.0000 an hour now.*\nNodes +1 to launch.*\nPods +2 on new nodes.*5 unschedulable\n/,
    );
    expect(text).toContain('default/huge-0, default/huge-1, default/huge-2 and 2 more');
  });

  it('removes an empty node that has no claim, and keeps a protected one', async () => {
    const nodes = ['empty', 'busy'].map((name) => ourNode(name)[0]);
    const guarded = pod('job-1', { nodeName: 'busy', annotations: { 'karpenter.sh/do-not-disrupt': 'true' } });
    const plan = await planOf(nodePool(), nodeClass(), nodes, guarded);
    expect(plan.disruptions).toMatchObject([{ reason: 'Empty', nodes: ['empty'] }]);
    expect(plan.kept).toMatchObject([{ node: 'busy' }]);
    expect(renderPlan(plan)).toMatch(/Empty +empty +0\.1920 +none/);
  });

  it('plans around a class that is invalid, and shows the field', async () => {
    const plan = await planOf(
      nodePool({ limits: { cpus: 1 } }),
      {
        ...nodeClass({ placementGroupSelector: { name: 'rack', id: 'pg-01' } }),
        metadata: { name: 'default', resourceVersion: '1' },
      },
      deployment('web', 1),
    );
    expect(plan.launches).toEqual([]);
    expect(plan.findings).toMatchObject([
      { object: 'NodePool/general', severity: 'warning', field: 'spec.limits.cpus' },
      { object: 'EC2NodeClass/default', severity: 'error', field: 'spec.placementGroupSelector' },
    ]);
    expect(renderPlan(plan)).toMatch(/Nothing to launch or remove[\s\S]*placementGroupSelector/);
  });

  it('warns when it understands none of the objects', async () => {
    const { warnings } = await planOf({ apiVersion: 'v1', kind: 'Service', metadata: { name: 'web' } });
    expect(warnings).toContainEqual(expect.stringContaining('hold no nodes, pools or workloads'));
  });

  it('prints names as text', async () => {
    const text = renderPlan(await planOf(deployment('a\u001b[2J\nCost', 1)));
    expect(text).toContain('a\\u001b[2J\\u000aCost-0');
    expect(text).toContain('There is no NodePool');
  });
});

describe('plan from a cluster', () => {
  async function kubeconfigFor(answer) {
    const methods = new Set();
    const server = createServer((request, response) => {
      methods.add(request.method);
      const [status, body] = request.headers.authorization === 'Bearer secret' ? answer(request.url) : [401, {}];
      response.writeHead(status).end(JSON.stringify(body));
    });
    await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
    onTestFinished(() => server.close());
    const cluster = { server: `http://127.0.0.1:${server.address().port}`, 'insecure-skip-tls-verify': true };
    const config = {
      clusters: [{ name: 'c', cluster }],
      users: ['secret', 'stale'].map((token) => ({ name: token, user: { token } })),
      contexts: ['secret', 'stale'].map((user) => ({ name: user, context: { cluster: 'c', user } })),
      'current-context': 'stale',
    };
    return { kubeconfig: `${folderWith({ config })}/config`, methods };
  }

  it('reads the chosen context, and only reads', async () => {
    const lists = { nodepools: [nodePool()], ec2nodeclasses: [nodeClass()], pods: [pod('web-1')] };
    const { kubeconfig, methods } = await kubeconfigFor((url) =>
      url.includes('configmaps') ? [403, {}] : [200, { metadata: {}, items: lists[/(\w+)\?/.exec(url)[1]] ?? [] }],
    );
    const plan = await makePlan({ kubeconfig, context: 'secret' });
    expect(plan.launches).toMatchObject([{ pods: ['default/web-1'] }]);
    expect(plan.warnings).toEqual([expect.stringContaining('in flight are not counted')]);
    expect([...methods]).toEqual(['GET']);
  });

  it('never takes a failed read for an empty cluster', async () => {
    const { kubeconfig } = await kubeconfigFor(() => [404, {}]);
    await expect(makePlan({ kubeconfig, context: 'secret' })).rejects.toThrow(/404.*nodes/);
    await expect(makePlan({ kubeconfig })).rejects.toThrow(/401.*use credentials/);
    await expect(makePlan({ kubeconfig, context: 'prod' })).rejects.toThrow('one of: secret, stale');
    await expect(makePlan({ kubeconfig: `${kubeconfig}.missing` })).rejects.toThrow('There is no kubeconfig');
  });
});

describe('what a default rule costs', () => {
  const spot = nodePool({
    requirements: [oneOf('karpenter.sh/capacity-type', 'spot'), oneOf('karpenter.k8s.aws/instance-category', 'c', 'm')],
  });
  const pair = (annotations) => [spot, nodeClass(), deployment('web', 2, { cpu: '100m', annotations })];
  const explainPod = (objects) =>
    explain('pod/default/web-0', { filename: [folderWith({ 'in.json': objects })], now: NOW });

  it('is named with its amount, which is what turning the rule off saves', async () => {
    const [spread, together] = [await planOf(pair()), await planOf(pair({ 'dovetail/spread': 'false' }))];
    const costPerHour = spread.costPerHour.after - together.costPerHour.after;
    expect(costPerHour).toBeGreaterThan(0);
    expect(spread.ruleCosts).toMatchObject([{ rule: 'spread', costPerHour: expect.closeTo(costPerHour, 5) }]);
    expect(renderPlan(spread)).toMatch(new RegExp(`spread +${costPerHour.toFixed(4)} +replicas are kept on two nodes`));
    expect(together.ruleCosts).toEqual([]);
    expect((await explainPod(pair())).reasons.join()).toContain(`$${costPerHour.toFixed(4)} an hour more, as replicas`);
  });

  it.each([
    ['burstable', ['on-demand', 't3.medium', 'c6i.large'], deployment('web', 1), 0.085 - 0.0416],
    ['special-hardware', ['on-demand', 'g4dn.xlarge', 'm6i.4xlarge'], deployment('web', 1), 0.768 - 0.526],
    ['spot-share', ['spot', 'on-demand', 'c6i.24xlarge'], deployment('web', 9, { cpu: '10' })],
  ])('is named for %s', async (rule, values, web, amount) => {
    const types = values.filter((value) => value.includes('.'));
    const markets = values.filter((value) => !types.includes(value));
    const requirements = [
      oneOf('karpenter.sh/capacity-type', ...markets),
      oneOf('node.kubernetes.io/instance-type', ...types),
    ];
    const { ruleCosts } = await planOf(nodePool({ requirements }), nodeClass(), web);
    expect(ruleCosts).toMatchObject([{ rule, ...(amount && { costPerHour: expect.closeTo(amount, 4) }) }]);
  });

  it('is given as the reason why replicas share a node', async () => {
    const { reasons } = await explainPod([nodePool(), nodeClass(), deployment('web', 2)]);
    expect(reasons.join()).toContain('All 2 replicas of Deployment default/web would share this node');
  });
});
