import type { Command } from 'commander';
import { WORKER_METRICS_PORT } from '../api/worker-pod';
import { operatorOptions } from '../controller/options';
import { configureGarbageCollector } from '../worker/host/memory';
import { runUntilStopped } from './run-until-stopped';

/** Adds the commands that run in a cluster: `operator` and `worker`. */
export function addClusterCommands(program: Command): void {
  const operator = program
    .command('operator')
    .description('Run the controller, which creates a worker pod for each StreamingJob')
    .action(async (options) => {
      const { Operator } = await import('../controller/operator');
      await runUntilStopped((signal) => new Operator(options).run(signal));
    });
  for (const option of operatorOptions) operator.addOption(option);

  program
    .command('worker')
    .description('Run one job in a pod; the operator starts this')
    .requiredOption('--job <name>', "the job, in the pod's namespace")
    .requiredOption('--controller-url <url>', "the URL of the operator's endpoint for workers")
    .requiredOption('--credentials <directory>', "contains the pod's token and the job's Secrets")
    .option('--address <ip>', 'the address to listen on, instead of all')
    .option('--metrics-port <port>', 'the port for metrics and health', Number, WORKER_METRICS_PORT)
    .action(async (options) => {
      configureGarbageCollector();
      const { runInPod } = await import('../worker/pod');
      await runUntilStopped((signal) => runInPod(options, signal));
    });
}
