import { ChildProcess, spawn } from 'child_process';
import { once } from 'events';
import fs from 'fs';
import os from 'os';
import path from 'path';
import { expect } from 'vitest';
import { readState } from '../../src/worker/host/state-file';
import { waitUntil } from './wait-until';

export const CURRENT_PROGRAM = path.join(__dirname, '../../dist/streamingjob.js');

/** Returns `spec.target` for a test Doris. Its password is the key `doris` of the Secret `logins`. */
export function createTargetSpec({ host, httpPort, queryPort, user }, fields: object = {}) {
  return {
    url: `http://${host}:${httpPort}`,
    queryPort,
    user,
    passwordSecretRef: { name: 'logins', key: 'doris' },
    tableCreateProperties: { replication_num: '1' },
    ...fields,
  };
}

/** A job run by the built `streamingjob run`. Changes to its fields apply at the next start. */
export class LocalJob {
  name = 'job';
  program = CURRENT_PROGRAM;
  annotations: Record<string, string> = {};
  env: Record<string, string> = {};
  /** Arguments prepended to the command line, such as a shell that redirects the output. */
  launcher: string[] = [];
  output = '';
  readonly directory = fs.mkdtempSync(path.join(os.tmpdir(), 'streamingjob-'));
  readonly manifestFile = path.join(this.directory, 'job.yaml');
  readonly stateFile = path.join(this.directory, 'state');
  process: ChildProcess | undefined;
  private exit: Promise<number | null> = Promise.resolve(null);
  private readonly children: ChildProcess[] = [];

  /** `logins` are the keys of the Secret of that name. */
  constructor(public spec, public logins: Record<string, string>) {}

  start(...flags: string[]): this {
    this.writeManifest();
    const child = this.spawn(['run', this.manifestFile, '--state', this.stateFile, ...flags]);
    this.process = child;
    this.output = '';
    const collectOutput = (chunk) => child === this.process && (this.output += chunk);
    child.stdout.on('data', collectOutput);
    child.stderr.on('data', collectOutput);
    this.exit = once(child, 'close').then(([code]) => code);
    return this;
  }

  /** Starts the job, and waits until its position is checkpointed. */
  async startAndWait(): Promise<this> {
    this.start();
    await this.waitUntil(() => expect(this.output).toContain('The job is running'));
    return this;
  }

  /** Runs another subcommand of the CLI. */
  async runCommand(...args: string[]): Promise<{ code: number; output: string }> {
    this.writeManifest();
    const child = this.spawn(args);
    let output = '';
    for (const stream of [child.stdout, child.stderr])
      stream.on('data', (text) => (output += text));
    const [code] = await once(child, 'close');
    return { code, output };
  }

  /** Like the function `waitUntil`, but fails once the worker exits, and appends its output. */
  async waitUntil<T>(check: () => T | Promise<T>, timeoutMs?: number): Promise<T> {
    const outcome = await waitUntil(async () => {
      const hasExited = this.process?.exitCode !== null;
      try {
        return { value: await check() };
      } catch (error) {
        if (hasExited) return { error };
        throw error;
      }
    }, timeoutMs).catch((error) => ({ error }));
    if (!('error' in outcome)) return outcome.value;
    outcome.error.message += `\nLast worker output:\n${this.output.slice(-3000)}`;
    throw outcome.error;
  }

  readState() {
    return readState(this.stateFile);
  }

  /** Replaces these top-level fields in the state file of a stopped job. */
  editState(fields: object): void {
    fs.appendFileSync(this.stateFile, `${JSON.stringify(fields)}\n`);
  }

  /** Waits for the worker to exit, and returns its exit code. */
  waitForExit(): Promise<number | null> {
    return this.exit;
  }

  /** Waits for the worker to stall, and returns the problem. */
  async waitForStall() {
    await this.waitUntil(() => expect(this.process.exitCode).not.toBeNull());
    const { state, problem } = await this.readState();
    expect({ state, failed: (await this.exit) !== 0 }, this.output).toEqual({
      state: 'stalled',
      failed: true,
    });
    return problem;
  }

  async stop(): Promise<void> {
    this.process.kill('SIGTERM');
    expect(await this.exit, this.output).toBe(0);
  }

  async kill(): Promise<void> {
    this.process?.kill('SIGKILL');
    await this.exit;
  }

  async dispose(): Promise<void> {
    for (const child of this.children) child.kill('SIGKILL');
    await this.exit;
    fs.rmSync(this.directory, { recursive: true, force: true });
  }

  private spawn(args: string[]): ChildProcess {
    const [first, ...rest] = [...this.launcher, process.execPath, this.program, ...args];
    const child = spawn(first, rest, { env: { ...process.env, ...this.env } });
    this.children.push(child);
    return child;
  }

  writeManifest(): void {
    const annotations = Object.fromEntries(
      Object.entries(this.annotations).map(([key, value]) => [`doris-streaming.dev/${key}`, value]),
    );
    const documents = [
      {
        apiVersion: 'doris-streaming.dev/v1alpha1',
        kind: 'StreamingJob',
        metadata: { name: this.name, annotations },
        spec: this.spec,
      },
      { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'logins' }, stringData: this.logins },
    ];
    fs.writeFileSync(this.manifestFile, documents.map((d) => JSON.stringify(d)).join('\n---\n'));
  }
}
