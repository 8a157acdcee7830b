import { describe, expect, it } from 'vitest';
import { describeRefusal } from '../../../shared/messages/refusals.ts';
import { quantityProblem, requestsOf } from '../../../shared/scheduling/requests.ts';

const asks = (cpu, rest = {}) => ({ name: 'app', resources: { requests: { cpu } }, ...rest });
const sidecar = (cpu) => asks(cpu, { name: 'sidecar', restartPolicy: 'Always' });
const requests = (spec, status = undefined) => requestsOf({ metadata: { name: 'p' }, spec, status });

describe('requestsOf', () => {
  it.each([
    ['containers add up', { containers: [asks('1'), asks('250m')] }, 1250],
    ['a larger init container sets the peak', { containers: [asks(1)], initContainers: [asks(3), asks(2)] }, 3000],
    ['a sidecar runs beside the containers', { containers: [asks(1)], initContainers: [sidecar(2)] }, 3000],
    ['and beside later init containers', { containers: [asks(1)], initContainers: [sidecar(2), asks(3)] }, 5000],
    ['but not beside earlier ones', { containers: [asks(1)], initContainers: [asks(4), sidecar(2)] }, 4000],
    ['overhead comes on top', { containers: [asks(1)], overhead: { cpu: '100m' } }, 1100],
    ['a limit stands in for a request', { containers: [{ resources: { limits: { cpu: 2 } } }] }, 2000],
    ['but not for a request of zero', { containers: [{ resources: { requests: { cpu: 0 }, limits: { cpu: 2 } } }] }, 0],
    ['a pod-level request wins', { containers: [asks(1)], resources: { requests: { cpu: 3 } } }, 3000],
    ['a pod-level limit yields to containers', { containers: [asks(1)], resources: { limits: { cpu: 3 } } }, 1000],
    ['and stands in when none asks', { containers: [{}], resources: { limits: { cpu: 3 } } }, 3000],
  ])('%s', (_, spec, cpu) => {
    expect(requests(spec)).toEqual({ cpu, pods: 1 });
  });

  it('counts storage, huge pages and devices', () => {
    const limits = { 'ephemeral-storage': '1Gi', 'hugepages-2Mi': '4Mi', 'nvidia.com/gpu': 2 };
    expect(requests({ containers: [{ resources: { limits } }] })).toEqual({
      'ephemeral-storage': 2 ** 30,
      'hugepages-2Mi': 2 ** 22,
      'nvidia.com/gpu': 2,
      pods: 1,
    });
  });

  it.each([
    ['growing holds the new size', 3, 1, undefined, 3000],
    ['shrinking holds the old size', 1, 2, undefined, 2000],
    ['deferred holds the new size', 8, 1, 'Deferred', 8000],
    ['infeasible holds the old size', 8, 1, 'Infeasible', 1000],
  ])('a resize that is %s', (_, wanted, actual, reason, cpu) => {
    const status = {
      conditions: reason ? [{ type: 'PodResizePending', status: 'True', reason }] : [],
      containerStatuses: [asks(actual)],
    };
    expect(requests({ containers: [asks(wanted)] }, status).cpu).toBe(cpu);
  });

  it.each([
    ['2 cores', /cpu "2 cores" is not a quantity/],
    ['-1', /is negative/],
  ])('reports the quantity %s, and does not throw', (cpu, problem) => {
    expect(describeRefusal(quantityProblem({ containers: [asks(cpu)] }))).toMatch(problem);
    expect(requests({ containers: [asks(cpu), asks(1)] }).cpu).toBe(1000);
  });
});
