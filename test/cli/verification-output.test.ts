import { expect, test } from 'vitest';
import { createVerification } from '../../src/api/verification';
import { formatVerification } from '../../src/cli/format';
import { registerScrapeMetrics, registry } from '../../src/controller/metrics';

const createResult = (state, differentRows) => ({
  ...createVerification('1'),
  comparedRows: 1500,
  state,
  differentRows,
});

test.each([
  ['Equal', 0, 'Equal: 0 of 1,500 rows differ.'],
  ['Failed', 0, 'Failed: the comparison is incomplete after 1,500 rows.'],
  ['Running', 0, 'Running: the comparison is incomplete after 1,500 rows.'],
  ['Failed', 3, 'Failed: the comparison is incomplete after 1,500 rows; at least 3 differ.'],
])('formats the state %s with %d different rows', (state, differentRows, expected) => {
  expect(formatVerification(createResult(state, differentRows))).toBe(expected);
});

test('a failed comparison exports no count of zero different rows', async () => {
  const jobs = Object.entries({
    equal: createResult('Equal', 0),
    failed: createResult('Failed', 0),
    partial: createResult('Failed', 3),
  }).map(([name, verification]) => ({
    metadata: { namespace: 'default', name },
    status: { verification },
  }));
  registerScrapeMetrics({ listJobs: () => jobs, isLeader: () => true, getQueueDepth: () => 0 });
  const text = await registry.getSingleMetricAsString('streamingjob_verification_different_rows');
  expect(text.match(/job_name=.*/g)).toEqual(['job_name="equal"} 0', 'job_name="partial"} 3']);
});
