import { InvalidArgumentError, Option } from 'commander';
import { WorkerSpec, workerSpec } from '../api/spec';

/**
 * The flags of `streamingjob operator`. It finds the cluster as kubectl does, and serves workers
 * on `--port`, and `/metrics`, `/healthz` and `/readyz` on `--metrics-port`.
 * docs/security.md lists the required permissions.
 */
export interface OperatorOptions {
  workerImage: string;
  workerImagePullPolicy: string;
  workerImagePullSecret: string[];
  workerDefaults: WorkerSpec;
  controllerUrl: string;
  watchNamespace: string[];
  namespace: string;
  leaseName: string;
  leaseDuration: number;
  address?: string;
  port: number;
  metricsPort: number;
  maxJobs: number;
  maxConcurrentLoads: number;
  taskRecords: number;
  statusWritesPerSecond: number;
  maxRollingWorkers: number;
  measureInterval: number;
}

export const operatorOptions = [
  new Option('--worker-image <image>', "the workers' image").makeOptionMandatory(),
  new Option('--worker-image-pull-policy <policy>', "the workers' pull policy")
    .choices(['Always', 'IfNotPresent', 'Never'])
    .default('IfNotPresent'),
  createListOption('--worker-image-pull-secret <name>', "a pull Secret in each job's namespace"),
  new Option('--worker-defaults <json>', 'defaults for spec.worker')
    .argParser(parseWorkerDefaults)
    .default({}),
  new Option(
    '--controller-url <url>',
    'the URL at which workers reach --port',
  ).makeOptionMandatory(),
  createListOption('--watch-namespace <name>', 'a namespace to watch, instead of all'),
  new Option('--namespace <name>', "the operator's own namespace, which contains its Lease")
    .env('POD_NAMESPACE')
    .default('default'),
  new Option('--lease-name <name>', 'the Lease of leader election').default(
    'doris-streaming-operator',
  ),
  createIntegerOption(
    '--lease-duration <seconds>',
    'how long the Lease is valid without renewal',
    15,
  ),
  new Option('--address <ip>', 'the address to listen on, instead of all'),
  createIntegerOption('--port <port>', 'the port for workers', 8080, 0),
  createIntegerOption('--metrics-port <port>', 'the port for metrics and health', 9090, 0),
  createIntegerOption(
    '--max-jobs <count>',
    'the maximum of unfinished jobs; further jobs wait',
    1024,
  ),
  createIntegerOption('--max-concurrent-loads <count>', 'concurrent loads per worker', 10),
  createIntegerOption('--task-records <count>', 'task records kept for each job', 100),
  createIntegerOption(
    '--status-writes-per-second <count>',
    'the rate limit that all workers share',
    100,
  ),
  createIntegerOption(
    '--max-rolling-workers <count>',
    'workers that an upgrade restarts concurrently',
    5,
  ),
  createIntegerOption(
    '--measure-interval <seconds>',
    'how often the WAL of a stopped job is measured',
    300,
  ),
];

function createListOption(flags: string, description: string): Option {
  return new Option(flags, `${description} (repeatable)`)
    .argParser((value, previous: string[]) => [...previous, value])
    .default([]);
}

function createIntegerOption(
  flags: string,
  description: string,
  defaultValue: number,
  minimum = 1,
): Option {
  return new Option(flags, description).default(defaultValue).argParser((text) => {
    if (/^\d+$/.test(text) && Number(text) >= minimum) return Number(text);
    throw new InvalidArgumentError(`It must be an integer of at least ${minimum}.`);
  });
}

function parseWorkerDefaults(text: string): WorkerSpec {
  try {
    return workerSpec.parse(JSON.parse(text));
  } catch (error) {
    throw new InvalidArgumentError(`It must be a spec.worker as JSON: ${(error as Error).message}`);
  }
}
