import { ChildProcess, spawn } from 'child_process';
import { once } from 'events';
import { readFileSync } from 'fs';
import { createInterface } from 'readline';
import type { Readable } from 'stream';
import { setTimeout } from 'timers/promises';

/** /proc counts CPU time in hundredths of a second on every architecture. */
const TICKS_PER_SECOND = 100;
const SAMPLE_MS = 25;
const TIMEOUT_MS = 30 * 60_000;

export interface Usage {
  cpuSeconds: number;
  rssBytes: number;
  peakRssBytes: number;
}

const running = new Set<ChildProcess>();
process.on('exit', () => running.forEach((child) => child.kill('SIGKILL')));

/** A contender's process, with its CPU time and memory from /proc. */
export class MeteredProcess {
  readonly startTime = Date.now();
  readonly child: ChildProcess;
  /** Resolves with the exit code. */
  readonly exited: Promise<number | null>;
  private readonly lines: string[] = [];
  private readonly logListeners = new Map<RegExp, () => void>();
  private lastUsage: Usage = { cpuSeconds: 0, rssBytes: 0, peakRssBytes: 0 };

  /** Without `output`, standard output is discarded. */
  constructor([program, ...args]: string[], env: NodeJS.ProcessEnv = {}, output?: ChildProcess) {
    const child = spawn(program, args, {
      env: { ...process.env, AWS_EC2_METADATA_DISABLED: 'true', ...env },
      stdio: ['pipe', output?.stdin ?? 'ignore', 'pipe'],
    });
    this.child = child;
    running.add(child);
    // The /proc entry disappears on exit, so a process that exits by itself is sampled periodically.
    const sampler = output && setInterval(() => this.readUsage(), SAMPLE_MS);
    this.exited = once(child, 'close').then(([code]) => {
      running.delete(child);
      clearInterval(sampler);
      return code;
    });
    createInterface(child.stderr as Readable).on('line', (line) => {
      if (this.lines.push(line) > 20) this.lines.shift();
      for (const [pattern, onMatch] of this.logListeners) if (pattern.test(line)) onMatch();
    });
  }

  readUsage(): Usage {
    try {
      const readProcFile = (file: string) =>
        readFileSync(`/proc/${this.child.pid}/${file}`, 'utf8');
      const [stat, status] = [
        readProcFile('stat').split(') ')[1].split(' '),
        readProcFile('status'),
      ];
      const parseBytes = (name: string) =>
        Number(status.split(`${name}:`)[1].split('kB')[0]) * 1024;
      const cpuSeconds = (Number(stat[11]) + Number(stat[12])) / TICKS_PER_SECOND;
      this.lastUsage = {
        cpuSeconds,
        rssBytes: parseBytes('VmRSS'),
        peakRssBytes: parseBytes('VmHWM'),
      };
    } catch {
      // The process has exited.
    }
    return this.lastUsage;
  }

  /** Waits for `count` log lines that match `pattern`. Returns the time and the CPU time used. */
  waitForLog(pattern: RegExp, count = 1): Promise<{ time: number; cpuSeconds: number }> {
    return new Promise((resolve, reject) => {
      this.logListeners.set(pattern, () => {
        if (--count === 0) resolve({ time: Date.now(), ...this.readUsage() });
      });
      void this.exited.then(() => reject(this.createError('exited')));
    });
  }

  /** Polls until `condition` is true. Throws if the process exits first. */
  async waitUntil(condition: () => Promise<boolean>, intervalMs = 100): Promise<void> {
    for (
      const deadline = Date.now() + TIMEOUT_MS;
      !(await condition());
      await setTimeout(intervalMs)
    ) {
      if (!running.has(this.child)) throw this.createError('exited');
      if (Date.now() > deadline) throw this.createError('timed out');
    }
  }

  async stop(signal: NodeJS.Signals = 'SIGTERM'): Promise<void> {
    this.child.kill(signal);
    await this.exited;
  }

  createError(description: string): Error {
    return new Error(`${this.child.spawnfile} ${description}:\n${this.lines.join('\n')}`);
  }
}
