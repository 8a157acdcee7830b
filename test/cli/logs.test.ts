import { CloudWatchLogsClient } from '@aws-sdk/client-cloudwatch-logs';
import fc from 'fast-check';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { runLogs } from '../../cli/commands/logs.ts';
import { formatEvent } from '../../cli/logs/format.ts';
import { followEvents } from '../../cli/logs/tail.ts';
import { captured, serve } from './loopback.ts';

afterEach(() => vi.unstubAllEnvs());

/** FilterLogEvents over what has arrived by `nowMs`, in tiny pages of which the first is empty. */
function pageOf(events, { logGroupName, startTime, filterPattern, nextToken }, nowMs = Infinity) {
  if (!nextToken) return { events: [], nextToken: '0' };
  const found = events
    .filter(
      ({ group, timestamp, lag = 0 }) => group === logGroupName && timestamp >= startTime && timestamp + lag <= nowMs,
    )
    .filter(({ message }) => !filterPattern || message.includes(JSON.parse(filterPattern)))
    .sort((a, b) => a.timestamp - b.timestamp);
  const end = Number(nextToken) + 3;
  return { events: found.slice(end - 3, end), nextToken: end < found.length ? String(end) : undefined };
}

describe('following', () => {
  const groups = ['plan', 'steps'].map((name) => ({ name, functionName: name }));

  async function follow(lines, isDown = (_nowMs) => false) {
    const events = lines.map((line, index) => ({ ...line, eventId: `${index}`, message: `line ${index}` }));
    let nowMs = 0;
    const clock = {
      now: () => nowMs,
      async sleep(ms) {
        nowMs += ms;
      },
    };
    const client = Object.assign(Object.create(CloudWatchLogsClient.prototype), {
      async send({ input }) {
        if (input.logGroupName === 'steps' && isDown(nowMs))
          throw Object.assign(new Error('slow down'), { name: 'ThrottlingException' });
        return pageOf(events, input, nowMs);
      },
    });
    const printed = [];
    for await (const batch of followEvents({ client, groups, sinceMs: 0 }, clock, () => undefined)) {
      printed.push(...batch);
      if (nowMs > 1_000_000) break;
    }
    expect(printed.map(({ text }) => text).sort()).toEqual(events.map(({ message }) => message).sort());
    return printed.map(({ atMs }) => atMs);
  }
  const linesWith = (mostLagMs) =>
    fc.array(
      fc.record({
        group: fc.constantFrom('plan', 'steps'),
        timestamp: fc.nat(300).map((half) => half * 2000),
        lag: fc.nat(mostLagMs),
      }),
      { minLength: 15, maxLength: 30 },
    );
  const RUNS = { seed: 1, numRuns: 8 };

  it('prints lines in time order when they arrive within seconds', () =>
    fc.assert(
      fc.asyncProperty(linesWith(10_000), async (lines) => {
        const times = await follow(lines);
        expect(times).toEqual(times.toSorted((a, b) => a - b));
      }),
      RUNS,
    ));

  it('prints each line once, though it is minutes late or the service is away for longer', () =>
    fc.assert(
      fc.asyncProperty(linesWith(290_000), fc.boolean(), async (lines, hasOutage) => {
        await follow(lines, (nowMs) => hasOutage && nowMs > 100_000 && nowMs < 800_000);
      }),
      RUNS,
    ));
});

describe('the command', () => {
  const line = (message, fields) => JSON.stringify({ level: 'INFO', message, service: 'dovetail-x', ...fields });
  const lambda = (name, cluster) => ({
    Handler: `${name}.handler`,
    LoggingConfig: { LogGroup: `${cluster}-${name}` },
    Environment: { Variables: { DOVETAIL_CLUSTER_NAME: cluster } },
  });
  const EVENTS = [
    ['prod-plan', 900, line('Too old')],
    ['prod-plan', 50, line('Created', { nodeClaims: ['general-a'] })],
    ['prod-plan', 49, '{"_aws":{"Timestamp":1},"Heartbeat":1}'],
    ['prod-plan', 48, 'REPORT RequestId: 1\tDuration: 5 ms\n'],
    ['prod-plan', 30, 'REPORT RequestId: 2\tStatus: timeout\n'],
    ['prod-steps', 40, line('Launched', { nodeClaim: 'general-a' })],
    ['prod-steps', 20, line('Launched', { nodeClaim: 'general-ab' })],
    ['test-plan', 10, line('Another cluster')],
  ];

  async function logs(options, refusal = undefined) {
    const events = EVENTS.map(([group, seconds, message]) => ({
      group,
      message,
      eventId: `${seconds}`,
      timestamp: Date.now() - seconds * 1000,
    }));
    const endpoint = await serve(({ url }, body) => {
      if (url.includes('Marker')) return [200, { Functions: [lambda('steps', 'prod')] }];
      if (url.includes('/functions'))
        return [200, { Functions: [lambda('plan', 'prod'), lambda('plan', 'test'), {}], NextMarker: 'more' }];
      return refusal ? [400, { __type: refusal, message: 'no' }] : [200, pageOf(events, JSON.parse(body))];
    });
    vi.stubEnv('AWS_ENDPOINT_URL', endpoint);
    vi.stubEnv('KUBECONFIG', 'no-such-file');
    const { stdout } = await captured(() => runLogs({ clusterName: 'prod', since: 600_000, ...options }));
    return stdout
      .trimEnd()
      .split('\n')
      .map((text) => text.split(/ +/).slice(1).join(' '));
  }

  it("merges one cluster's functions, without metrics and bookkeeping", async () => {
    expect(await logs({})).toEqual([
      'plan INFO Created nodeClaims=["general-a"]',
      'steps INFO Launched nodeClaim=general-a',
      'plan ERROR REPORT RequestId: 2 Status: timeout',
      'steps INFO Launched nodeClaim=general-ab',
    ]);
  });

  it("keeps to a claim's whole name", async () => {
    expect(await logs({ claim: 'general-a' })).toEqual([
      'plan INFO Created nodeClaims=["general-a"]',
      'steps INFO Launched nodeClaim=general-a',
    ]);
  });

  it('says what is wrong', async () => {
    await expect(logs({ clusterName: 'typo' })).rejects.toThrow(
      /no Dovetail functions for cluster "typo" in us-east-1/,
    );
    await expect(logs({ follow: true }, 'AccessDeniedException')).rejects.toThrow(/allow logs:FilterLogEvents/);
  });

  it.each([line('a\n\u001b[2J', { 'k\u202e': '\u009b' }), 'a\r\u001b[2J', 'null', '{"level":5}'])(
    'prints %j as one line of plain text',
    (text) => expect(formatEvent({ id: '', atMs: 0, functionName: 'plan', text })).toMatch(/^1970[ -~]+$/),
  );
});
