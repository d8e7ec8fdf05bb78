import { Command, InvalidArgumentError, Option } from 'commander';
import type { KeyRef } from '../api/spec';
import { configureGarbageCollector } from '../worker/host/memory';
import { runUntilStopped } from './run-until-stopped';

/** Adds the interactive commands, as opposed to those that run in a cluster. */
export function addUserCommands(program: Command): void {
  addManifestCommand(program, 'run')
    .description('Run one job locally, without a cluster')
    .requiredOption('--state <file>', "the file that stores the job's checkpoint")
    .option('--metrics-port <port>', 'serve /metrics and /healthz on this port', parsePort)
    .option('--metrics-address <address>', 'the address to serve them on', '127.0.0.1')
    .option('--cleanup', 'drop the slot and publication that the job created, and exit')
    .action((file, options) => {
      configureGarbageCollector();
      return runUntilStopped(async (signal) =>
        (await import('./run')).runJobCommand(file, options, signal),
      );
    });

  addManifestCommand(program, 'check')
    .description('Test the source and Doris, and list every problem with its fix')
    .option('--round-trip', 'also load and read back edge-case values in a scratch table in Doris')
    .addOption(createOutputOption())
    .action(async (file, options) =>
      process.exit(await (await import('./check')).runCheckCommand(file, options)),
    );

  program
    .command('convert')
    .description('Convert CREATE JOB … ON STREAMING statements to manifests')
    .argument('<file>', 'a file of SQL, or - for standard input')
    .option(
      '--doris-url <url>',
      "a frontend's HTTP address, such as http://doris-fe:8030",
      parseDorisUrl,
    )
    .option(
      '--doris-query-port <port>',
      "the frontend's MySQL protocol port (default: 9030)",
      parsePort,
    )
    .option('--doris-user <user>', 'the Doris user that loads', 'root')
    .addOption(
      new Option('--doris-password <password>', 'the password to write to the Secret').env(
        'DORIS_PASSWORD',
      ),
    )
    .option(
      '--doris-password-secret <name/key>',
      'an existing Secret with the password',
      parseKeyRef,
    )
    .option('--database <database>', 'the default database for unqualified INSERT targets')
    .option('-n, --namespace <namespace>', 'the namespace of the objects')
    .action(async (file, options) =>
      (await import('./convert/convert')).runConvertCommand(file, options),
    );

  addShowCommand(program, 'status')
    .description("Show a job's phase, lag and the progress of each table")
    .action(async (name, options) =>
      (await import('./inspect/inspect')).runStatusCommand(name, options),
    );

  addShowCommand(program, 'tasks')
    .description("List a job's latest batches")
    .action(async (name, options) =>
      (await import('./inspect/inspect')).runTasksCommand(name, options),
    );

  addJobCommand(program, 'verify')
    .description('Compare Doris with the source, and print the keys that differ')
    .argument('<job>', "the job's name; with --state, also its manifest")
    .argument('[table...]', 'source tables (default: all)')
    .option('--repair', 'repair the rows that differ')
    .option('--rate <rows>', 'the maximum number of rows to read per second', parseRate)
    .option('--name <name>', 'the job to use, if the manifest contains several')
    .addOption(createOutputOption())
    .action(async (job, tables, options) =>
      process.exit(await (await import('./inspect/verify')).runVerifyCommand(job, tables, options)),
    );

  addJobCommand(program, 'resync')
    .description('Reload tables from a new snapshot')
    .argument('<name>', 'the job')
    .argument('[table...]', 'source tables (default: all)')
    .option('--keep-rows', 'delete no rows from a table that other jobs write to')
    .action(async (name, tables, options) =>
      (await import('./inspect/resync')).runResyncCommand(name, tables, options),
    );
}

function addManifestCommand(program: Command, name: string): Command {
  return program
    .command(name)
    .argument('<file>', 'a StreamingJob with its Secrets, or - for standard input')
    .option('--name <name>', 'the job to use, if the file contains several');
}

function addJobCommand(program: Command, name: string): Command {
  return program
    .command(name)
    .option('-n, --namespace <namespace>', "the job's namespace (default: the context's)")
    .option('--context <context>', 'the kubeconfig context to use')
    .option('--kubeconfig <file>', 'the kubeconfig to use')
    .option('--state <file>', 'the state file of a job started with run, instead of a cluster');
}

function addShowCommand(program: Command, name: string): Command {
  return addJobCommand(program, name)
    .argument('[name]', 'the job; not needed with --state')
    .option('-w, --watch', 'print again at each change')
    .addOption(createOutputOption());
}

function createOutputOption(): Option {
  return new Option('-o, --output <format>', 'the output format')
    .choices(['text', 'json'])
    .default('text');
}

function parsePort(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError('Expected a port number.');
}

function parseRate(text: string): number {
  if (/^0*[1-9]\d{0,11}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Expected a positive integer number of rows per second.');
}

function parseDorisUrl(text: string): string {
  return text.includes('://') ? text : `http://${text}`;
}

function parseKeyRef(text: string): KeyRef {
  const [, name, key] = /^([^/]+)\/([^/]+)$/.exec(text) ?? [];
  if (key === undefined) throw new InvalidArgumentError('Expected NAME/KEY.');
  return { name, key };
}
