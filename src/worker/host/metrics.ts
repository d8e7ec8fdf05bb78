import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from 'prom-client';
import type { Observation } from '../../api/worker-protocol';
import { replacementCounts } from '../../cdc/values';

export const registry = new Registry();
const registers = [registry];

/** Starts a timer that wakes the process often, so only a worker that serves metrics calls it. */
export function collectProcessMetrics(): void {
  collectDefaultMetrics({ register: registry });
}

const createCounter = (name: string, help: string) =>
  new Counter({ name: `streamingjob_worker_${name}_total`, help, registers });

export const metrics = {
  rows: createCounter('rows', 'Rows read from the source in batches that were loaded'),
  bytes: createCounter('bytes', 'Bytes loaded into Doris'),
  errorRows: createCounter('error_rows', 'Rows skipped under maxFilterRatio'),
  files: createCounter('files', 'S3 files loaded'),
  batches: createCounter('batches', 'Batches loaded'),
  retries: createCounter('retries', 'Transient failures that were retried'),
  loadSeconds: new Histogram({
    name: 'streamingjob_worker_load_duration_seconds',
    help: 'Time from recording a batch to its commit in Doris',
    buckets: [0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300],
    registers,
  }),
};

new Counter({
  name: 'streamingjob_worker_replaced_values_total',
  help: 'Values stored as NULL or as the nearest bound, by kind',
  labelNames: ['kind'],
  registers,
  collect() {
    this.reset();
    for (const [kind, count] of Object.entries(replacementCounts)) this.inc({ kind }, count);
  },
});

let getObservation = (): Observation => ({});

/** Sets the function that provides the gauges' values. */
export function setObservationSource(source: () => Observation): void {
  getObservation = source;
}

function registerGauge(
  name: string,
  help: string,
  selectValue: (observation: Observation) => number | undefined,
) {
  new Gauge({
    name: `streamingjob_worker_${name}`,
    help,
    registers,
    collect() {
      this.set(selectValue(getObservation()) ?? 0);
    },
  });
}

registerGauge(
  'lag_seconds',
  'Age of the oldest change not yet in Doris',
  (observation) => observation.lagSeconds,
);
registerGauge(
  'lag_bytes',
  'Bytes of binlog or WAL not yet in Doris',
  (observation) => observation.lagBytes,
);
registerGauge(
  'retained_log_bytes',
  'Bytes of WAL that the source retains for the job',
  (observation) => observation.retainedLogBytes,
);
