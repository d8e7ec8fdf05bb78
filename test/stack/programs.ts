import { execFile, ExecFileOptions } from 'child_process';
import { createRequire } from 'module';
import { promisify } from 'util';

// The setup scripts are uncompiled CommonJS, so Node.js loads them rather than the test runner.
const requireModule = createRequire(__filename);
const packages = requireModule('../../scripts/setup/packages');
const { installParts } = requireModule('../../scripts/setup/install');

export const cacheDirectory: string = packages.cacheDirectory;

/** Whether MySQL, MinIO, Kubernetes and Helm run under an emulator. If so, do not benchmark them. */
export const isEmulated: boolean = packages.emulated;

/** Returns the argv prefix for a `program` of scripts/setup/packages.js. Installs it if missing. */
export function resolveCommand(program: string): string[] {
  const found = packages.locateProgram(program);
  installParts([found.part]);
  return found.command;
}

export interface RunOptions extends ExecFileOptions {
  input?: string;
}

/** Runs a command to completion and returns its stdout. `env` extends `process.env`. */
export async function executeCommand([file, ...args]: string[], options: RunOptions = {}) {
  const env = { ...process.env, ...options.env };
  const running = promisify(execFile)(file, args, { maxBuffer: 2 ** 28, ...options, env });
  // A program may exit without reading its input; its exit status says whether that is a failure.
  running.child.stdin?.on('error', () => undefined).end(options.input);
  try {
    return (await running).stdout;
  } catch (error) {
    const failure = error as Error & { stdout?: string };
    failure.message += failure.stdout ?? '';
    throw failure;
  }
}

/** Runs a `program` such as psql, kubectl or helm; see `executeCommand`. */
export function runProgram(program: string, args: string[], options?: RunOptions): Promise<string> {
  return executeCommand([...resolveCommand(program), ...args], options);
}

/** Formats `{a: 1}` as `--a=1`. */
export function formatFlags(settings: Record<string, string | number | boolean>): string[] {
  return Object.entries(settings).map(([name, value]) => `--${name}=${value}`);
}
