import { ChildProcess, spawn } from 'child_process';
import { once } from 'events';
import fs from 'fs';
import os from 'os';
import path from 'path';
import { waitUntil } from '../support/wait-until';

// Both scripts read a pipe from this process, and clean up when it closes, even after SIGKILL.
// Servers hold a shared lock on the directory, so it is removed last.
const CLEANUP_SCRIPT = 'read -r; flock "$1" rm -rf "$1"';
const SUPERVISOR_SCRIPT = `
  directory=$1 log=$2 last_signal=$3; shift 3
  exec 3<&0 4<"$directory"; flock --shared 4
  "$@" >>"$log" 2>&1 3<&- 4<&- &
  server=$!
  { while read -r signal; do kill -s "$signal" $server; done; kill -s "$last_signal" $server; } <&3 4<&- &
  wait $server
  kill $!`;

const START_TIMEOUT_MS = 280_000;

export interface DaemonOptions {
  /** Throws until the server responds. */
  ready(): Promise<unknown>;
  env?: NodeJS.ProcessEnv;
  /** Terminates the server immediately. SIGKILL by default. */
  killSignal?: NodeJS.Signals;
}

export interface Daemon {
  /** Sends the signal (by default `killSignal`) and waits for the exit. */
  stop(signal?: NodeJS.Signals): Promise<void>;
}

/** A temporary directory and the servers that use it. Neither outlives this process. */
export class Sandbox {
  readonly directory: string;
  private readonly cleanupProcess: ChildProcess;
  private readonly daemons: Daemon[] = [];

  constructor(name: string) {
    this.directory = fs.mkdtempSync(path.join(os.tmpdir(), `streamingjob-${name}-`));
    this.cleanupProcess = spawnBash(CLEANUP_SCRIPT, [this.directory]);
  }

  /** Calls `build` with a new sandbox, and stops the sandbox if `build` throws. */
  static async build<T>(name: string, build: (sandbox: Sandbox) => Promise<T>): Promise<T> {
    const sandbox = new Sandbox(name);
    try {
      return await build(sandbox);
    } catch (error) {
      await sandbox.stop();
      throw error;
    }
  }

  resolvePath(name: string): string {
    return path.join(this.directory, name);
  }

  /** Returns the file's path. */
  writeFile(name: string, content: string): string {
    fs.writeFileSync(this.resolvePath(name), content, { mode: 0o600 });
    return this.resolvePath(name);
  }

  /** Starts a server, with its output in `NAME.log`, and waits until it is ready. */
  async start(name: string, command: string[], options: DaemonOptions): Promise<Daemon> {
    const { ready, env, killSignal = 'SIGKILL' } = options;
    const log = this.resolvePath(`${name}.log`);
    const child = spawnBash(SUPERVISOR_SCRIPT, [this.directory, log, killSignal, ...command], env);
    const daemon: Daemon = {
      async stop(signal = killSignal) {
        child.stdin?.write(`${signal}\n`);
        await waitForExit(child);
      },
    };
    this.daemons.push(daemon);
    try {
      await waitUntil(() => hasExited(child) || ready(), START_TIMEOUT_MS);
      if (hasExited(child)) throw new Error('the process exited');
    } catch (error) {
      const output = fs.readFileSync(log, 'utf8').slice(-4000);
      throw new Error(`${name} did not start: ${(error as Error).message}\n${output}`);
    }
    return daemon;
  }

  async stop(): Promise<void> {
    for (const daemon of this.daemons.splice(0).reverse()) await daemon.stop();
    this.cleanupProcess.stdin?.end();
    await waitForExit(this.cleanupProcess);
  }
}

/** Detached, so that Ctrl-C does not terminate the clean-up along with this process. */
function spawnBash(script: string, args: string[], env?: NodeJS.ProcessEnv): ChildProcess {
  const child = spawn('bash', ['-c', script, 'sandbox', ...args], {
    cwd: '/',
    detached: true,
    env: { ...process.env, ...env },
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  // A write fails only if the script has already exited.
  child.stdin.on('error', () => undefined);
  return child;
}

const hasExited = (child: ChildProcess) => child.exitCode !== null || child.signalCode !== null;

async function waitForExit(child: ChildProcess): Promise<void> {
  if (!hasExited(child)) await once(child, 'exit');
}
