import { Option, program } from 'commander';
import { randomInt } from 'crypto';
import { startKubernetes } from '../stack';
import { ChaosOptions, FAULT_KINDS, JOB_NAMES, runChaos } from './run';

const options = program
  .name('npm run test:chaos --')
  .option('--seed <number>', 'replays a run', Number, randomInt(1_000_000))
  .option('--faults <count>', 'how many faults to inject', Number, 200)
  .option('--seconds <seconds>', 'inject no fault after this duration', Number)
  .addOption(new Option('--kinds <kind...>', 'only these kinds of fault').choices(FAULT_KINDS))
  .addOption(new Option('--jobs <job...>', 'only these jobs').choices(JOB_NAMES))
  .parse()
  .opts<ChaosOptions>();

const log = (line: string) => console.log(new Date().toISOString(), line);

async function main(): Promise<void> {
  log(`Seed ${options.seed}`);
  const kubernetes = await startKubernetes();
  const { totals, inFirstSnapshot, comparisons, reorderedCommits, rows, failures } = await runChaos(
    kubernetes,
    {
      ...options,
      log,
    },
  ).finally(kubernetes.stop);
  for (const kind of FAULT_KINDS) console.log(kind.padEnd(36), totals[kind] ?? 0);
  const faults = Object.values(totals).reduce((sum, count) => sum + count, 0);
  console.log(
    `Seed ${options.seed}: ${faults} faults (${inFirstSnapshot} in first snapshots), ${comparisons} equal comparisons, ${reorderedCommits} reordered commits, row counts`,
    rows,
  );
  for (const failure of failures) console.error(`\nFAILED ${failure}`);
  process.exit(failures.length > 0 ? 1 : 0);
}

void main();
