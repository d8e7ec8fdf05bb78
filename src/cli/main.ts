#!/usr/bin/env node
import { Command } from 'commander';
import { version } from '../../package.json';
import { describeError } from '../common/errors';
import { addClusterCommands } from './cluster-commands';
import { addUserCommands } from './user-commands';

// Each action imports its module when it runs, so that a command loads only what it uses.
const program = new Command('streamingjob')
  .description("Apache Doris's CREATE STREAMING JOB as a Kubernetes operator")
  .version(version)
  .showHelpAfterError();

addUserCommands(program);
addClusterCommands(program);

program.parseAsync().catch((error: unknown) => {
  console.error(`error: ${describeError(error)}`);
  process.exit(1);
});
