import fs from 'fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { GROUP, KIND } from '../../src/api/resource';
import {
  createProgressingResult,
  createReadyResult,
  createRetryingResult,
  createStalledResult,
  buildStatusSummary,
} from '../../src/controller/reconcile/reconcile-result';
import { runProgram } from '../stack';

const { data } = parse(fs.readFileSync('examples/gitops/argocd/health-check.yaml', 'utf8'));
const script = data[`resource.customizations.health.${GROUP}_${KIND}`];

function toLua(value) {
  if (typeof value !== 'object') return JSON.stringify(value) ?? 'nil';
  const formatKey = (name) => (Array.isArray(value) ? '' : `[${toLua(name)}] = `);
  return `{${Object.entries(value).map(([name, item]) => formatKey(name) + toLua(item))}}`;
}

/** Runs the check as Argo CD does by default: without the string and math libraries. */
async function runHealthCheck(resource) {
  const input = `
    local check = assert(loadstring([==[${script}]==]))
    debug.setmetatable("", nil)
    local health = setfenv(check, { obj = ${toLua(resource)}, ipairs = ipairs, pairs = pairs })()
    io.write(health.status, ": ", health.message)`;
  return runProgram('lua5.1', ['-'], { input });
}

/** Returns a job with the status that the controller writes for a reconcile result. */
function createJob(result, spec = {}) {
  const object = { metadata: { generation: 1 }, spec };
  return { ...object, status: buildStatusSummary(object, result) };
}

const incrementGeneration = (original) => ({ ...original, metadata: { generation: 2 } });
const NOT_RECONCILED = 'Progressing: Waiting for the operator';

test.each([
  ['new', { metadata: { generation: 1 }, spec: {} }, NOT_RECONCILED],
  ['starting', createJob(createProgressingResult('Starting', 'why')), 'Progressing: why'],
  ['running', createJob(createReadyResult('Running', 'why')), 'Healthy: why'],
  ['retrying', createJob(createRetryingResult('Retrying', 'why', 'Running')), 'Progressing: why'],
  ['stalled', createJob(createStalledResult('SlotMissing', 'why')), 'Degraded: why'],
  ['finished', createJob(createReadyResult('Finished', 'why', 'Finished')), 'Healthy: why'],
  [
    'suspended',
    createJob(createReadyResult('Suspended', 'why', 'Paused'), { suspend: true }),
    'Suspended: spec.suspend is set',
  ],
  [
    'running, then edited',
    incrementGeneration(createJob(createReadyResult('Running', 'why'))),
    NOT_RECONCILED,
  ],
  [
    'stalled, then edited',
    incrementGeneration(createJob(createStalledResult('SlotMissing', 'why'))),
    NOT_RECONCILED,
  ],
])('Argo CD reads the health of a job that is %s', async (_state, object, health) => {
  expect(await runHealthCheck(object)).toBe(health);
});
