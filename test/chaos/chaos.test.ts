import { expect, test } from 'vitest';
import { getSharedKubernetes } from '../stack';
import { runChaos } from './run';

// `npm run test:chaos` also injects the faults that have a long recovery time.
const QUICK_KINDS = [
  'kill-recording',
  'kill-ending-load',
  'kill-sending-insert',
  'cut-connections',
  'reply-lost',
  'doris-password',
  'source-password',
  'newer-checkpoint',
];
const QUICK_JOBS = ['pg', 'my', 'stream', 'files'];

test('four jobs match their sources after faults, and leak no secret', async () => {
  const options = { seed: 6, faults: 12, kinds: QUICK_KINDS, jobs: QUICK_JOBS };
  const { failures, totals, rows } = await runChaos(await getSharedKubernetes(), options);
  expect(failures.join('\n')).toBe('');
  expect(Object.values(totals).reduce((sum, count) => sum + count)).toBe(options.faults);
  expect(Object.values(rows).filter((count) => count > 0)).toHaveLength(4);
}, 600_000);
