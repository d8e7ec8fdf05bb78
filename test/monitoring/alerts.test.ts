import fs from 'fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { runProgram, Sandbox } from '../stack';
import { parseObjects, renderChart } from '../support/chart';

const OPERATOR = 'operators/r-doris-streaming-operator';
const JOB = { job_namespace: 'shop', job_name: 'orders' };

const renderRule = async (settings = {}) =>
  parseObjects(
    await renderChart({ monitoring: { prometheusRule: { enabled: true, ...settings } } }),
  ).find(({ kind }) => kind === 'PrometheusRule');

let sandbox: Sandbox;
let spec;
beforeAll(async () => {
  sandbox = new Sandbox('alerts');
  ({ spec } = await renderRule());
  sandbox.writeFile('rules.yaml', JSON.stringify(spec));
});
afterAll(() => sandbox.stop());

const formatSelector = (name: string, labels: object) =>
  `${name}{${Object.entries(labels).map(([label, value]) => `${label}="${value}"`)}}`;
/** `values` has one sample per minute, in promtool's notation. */
const createOperatorSeries = (name: string, values: string, labels = {}) => ({
  series: formatSelector(`streamingjob_${name}`, { job: OPERATOR, instance: 'a', ...labels }),
  values,
});
const createJobSeries = (name: string, values: string, labels = {}) =>
  createOperatorSeries(name, values, { ...JOB, ...labels });
const repeatValue = (value: number) => `${value}x120`;

const leader = createOperatorSeries('controller_leader', repeatValue(1));
const createPhaseSeries = (name: string) =>
  createJobSeries('phase', repeatValue(1), { phase: name });
const stalled = createJobSeries('condition', repeatValue(1), { type: 'Stalled' });
const createReconcilingSeries = (values: string, instance = 'a') =>
  createJobSeries('condition', values, { type: 'Reconciling', instance });
const highRetainedWal = createJobSeries('retained_log_bytes', repeatValue(11 * 2 ** 30));
const oldCheckpoint = createJobSeries('checkpoint_age_seconds', '0+60x120');

/** The scenario, its series, and all alerts that fire after 30 minutes. */
const CASES: [string, object[], string[]][] = [
  [
    'a healthy job with past errors',
    [
      leader,
      createPhaseSeries('Running'),
      createJobSeries('condition', repeatValue(0), { type: 'Stalled' }),
      ...['lag_seconds', 'checkpoint_age_seconds', 'retained_log_bytes'].map((name) =>
        createJobSeries(name, repeatValue(10)),
      ),
      ...['error_rows_total', 'worker_restarts_total', 'drift_detections_total'].map((name) =>
        createJobSeries(name, repeatValue(7)),
      ),
      createJobSeries('blocked_tables', repeatValue(0)),
      createJobSeries('verification_different_rows', repeatValue(0)),
      createOperatorSeries('controller_leader', repeatValue(0), { instance: 'b' }),
    ],
    [],
  ],
  [
    'a stalled job that retains WAL',
    [
      leader,
      createPhaseSeries('Paused'),
      stalled,
      oldCheckpoint,
      highRetainedWal,
      createJobSeries('blocked_tables', '1x20 0x99'),
    ],
    ['StreamingJobStalled', 'StreamingJobRetainsWal'],
  ],
  [
    'a suspended job that retains WAL',
    [leader, createPhaseSeries('Paused'), oldCheckpoint, highRetainedWal],
    ['StreamingJobRetainsWal'],
  ],
  [
    'a job that runs with a blocked table',
    [
      leader,
      createPhaseSeries('Running'),
      stalled,
      createJobSeries('blocked_tables', repeatValue(1)),
    ],
    ['StreamingJobTablesBlocked'],
  ],
  [
    "a predecessor's slot that is dropped soon",
    [leader, createJobSeries('predecessor_retained_log_bytes', '0x20 1000x5 0x30')],
    [],
  ],
  [
    "a predecessor's slot that remains",
    [leader, createJobSeries('predecessor_retained_log_bytes', repeatValue(1000))],
    ['StreamingJobPredecessorSlot'],
  ],
  [
    "a predecessor's slot above the threshold",
    [leader, createJobSeries('predecessor_retained_log_bytes', repeatValue(11 * 2 ** 30))],
    ['StreamingJobPredecessorSlot', 'StreamingJobRetainsWal'],
  ],
  ['a short outage', [leader, createReconcilingSeries('0x20 1x99')], []],
  [
    'a long outage, with a change of leader',
    [
      leader,
      createPhaseSeries('Running'),
      oldCheckpoint,
      createReconcilingSeries('1x24 stale'),
      createReconcilingSeries('_x25 1x9', 'b'),
    ],
    ['StreamingJobRetrying', 'StreamingJobCheckpointOld'],
  ],
  ['a burst of lag', [leader, createJobSeries('lag_seconds', '0x25 900x9')], []],
  [
    'sustained lag',
    [leader, createJobSeries('lag_seconds', repeatValue(301))],
    ['StreamingJobLagging'],
  ],
  [
    'an error row during a change of leader',
    [
      leader,
      createJobSeries('error_rows_total', '7x9 stale'),
      createJobSeries('error_rows_total', '_x11 8x30', { instance: 'b' }),
    ],
    ['StreamingJobErrorRows'],
  ],
  [
    'differences',
    [leader, createJobSeries('verification_different_rows', repeatValue(2))],
    ['StreamingJobDiffersFromSource'],
  ],
  [
    'drift that remains',
    [leader, createJobSeries('drift_tables', repeatValue(1))],
    ['StreamingJobDrift'],
  ],
  [
    'drift that was repaired between two scrapes',
    [
      leader,
      createJobSeries('drift_tables', repeatValue(0)),
      createJobSeries('drift_detections_total', '4x9 5x30'),
    ],
    ['StreamingJobDrift'],
  ],
  [
    'drift detection without its grant',
    [leader, createJobSeries('drift_detection_unavailable', repeatValue(1))],
    ['StreamingJobDriftDetectionUnavailable'],
  ],
  ['one failed pod', [leader, createJobSeries('worker_restarts_total', '4x9 5x30')], []],
  [
    'three failed pods',
    [leader, createJobSeries('worker_restarts_total', '4x9 5 6 7x30')],
    ['StreamingJobRestarting'],
  ],
  [
    'an abandoned cleanup',
    [leader, createOperatorSeries('controller_cleanups_abandoned_total', '0x9 1x30')],
    ['StreamingOperatorLeftSlot'],
  ],
  [
    'an operator that is down while another release runs',
    [
      createOperatorSeries('controller_leader', '1x9 stale'),
      createOperatorSeries('controller_leader', repeatValue(1), { job: 'other/operator' }),
    ],
    ['StreamingOperatorDown'],
  ],
  [
    'no leader',
    [createOperatorSeries('controller_leader', '1x9 0x30')],
    ['StreamingOperatorLeaderless'],
  ],
];

const listAlerts = () => spec.groups.flatMap((group) => group.rules);

test.each(CASES)('%s fires exactly the expected alerts', async (_, series, firing) => {
  const samples = firing.map((alertname) => ({
    labels: formatSelector('', {
      alertname,
      ...(alertname.startsWith('StreamingJob') ? JOB : { job: OPERATOR }),
    }),
    value: 1,
  }));
  const expr = 'count without (alertstate, severity) (ALERTS{alertstate="firing"})';
  const check = { expr, eval_time: '30m', exp_samples: samples };
  const tests = [{ interval: '1m', input_series: series, promql_expr_test: [check] }];
  const file = sandbox.writeFile(
    'test.yaml',
    JSON.stringify({ rule_files: ['rules.yaml'], tests }),
  );
  expect(await runProgram('promtool', ['test', 'rules', file])).toContain('SUCCESS');
});

test('each alert is valid, has a case above, and links to its entry in the runbook', async () => {
  await runProgram('promtool', ['check', 'rules', sandbox.resolvePath('rules.yaml')]);
  const names = listAlerts().map(({ alert }) => alert);
  expect(new Set(CASES.flatMap(([, , firing]) => firing))).toEqual(new Set(names));
  const entries = [...fs.readFileSync('docs/runbook.md', 'utf8').matchAll(/^## (\w+)$/gm)];
  expect(listAlerts().map(({ annotations }) => annotations.runbook_url)).toEqual(
    entries.map(([, heading]) => `docs/runbook.md#${heading.toLowerCase()}`),
  );
});

test('values set thresholds, labels and the runbook, and disable alerts', async () => {
  const { metadata, spec } = await renderRule({
    labels: { release: 'prometheus' },
    alertLabels: { team: 'data' },
    disabledAlerts: ['StreamingJobStalled'],
    runbookUrl: 'https://localhost/runbook',
    thresholds: { retainedLogBytes: 5e12 },
  });
  const rules = new Map<string, object>(spec.groups[0].rules.map((rule) => [rule.alert, rule]));
  expect(metadata.labels.release).toBe('prometheus');
  expect(rules.has('StreamingJobStalled')).toBe(false);
  expect(rules.get('StreamingJobRetainsWal')).toMatchObject({
    expr: expect.stringMatching(/> 5000000000000$/),
    labels: { severity: 'critical', team: 'data' },
    annotations: { runbook_url: 'https://localhost/runbook#streamingjobretainswal' },
  });
});
