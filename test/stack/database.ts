import fs from 'fs';
import { DaemonOptions, Sandbox } from './sandbox';

export const PASSWORD = 'stack-secret';

export type Settings = Record<string, string | number | boolean>;

export interface DatabaseOptions {
  /** Server options, by their names in the server's manual. */
  settings?: Settings;
  /** Offers TLS with a certificate for `localhost` only. */
  tls?: boolean;
  /** Keeps the server's default fsync settings, for benchmarks. */
  durable?: boolean;
}

export interface RestartOptions {
  /** Skips the graceful shutdown. */
  crash?: boolean;
  whileDown?(): Promise<unknown>;
}

export interface Database {
  port: number;
  /** A superuser. */
  user: string;
  password: string;
  /** With `tls`: the CA certificate as PEM text. */
  ca?: string;
  dataDirectory: string;
  /** Returns the server's log output. */
  log(): string;
  /** Restarts on the same port with the same data. */
  restart(options?: RestartOptions): Promise<void>;
  stop(): Promise<void>;
}

/** A graceful shutdown waits for replication clients, which a test may be blocking. */
const SHUTDOWN_TIMEOUT_MS = 20_000;

export async function launchDatabase(
  sandbox: Sandbox,
  command: string[],
  options: DaemonOptions & { shutdownSignal: NodeJS.Signals },
) {
  const launchServer = () => sandbox.start('server', command, options);
  let daemon = await launchServer();
  return {
    password: PASSWORD,
    dataDirectory: sandbox.resolvePath('data'),
    log: () => fs.readFileSync(sandbox.resolvePath('server.log'), 'utf8'),
    async restart({ crash, whileDown }: RestartOptions = {}) {
      const timer = setTimeout(() => void daemon.stop(), SHUTDOWN_TIMEOUT_MS);
      await daemon.stop(crash ? undefined : options.shutdownSignal);
      clearTimeout(timer);
      try {
        await whileDown?.();
      } finally {
        daemon = await launchServer();
      }
    },
    stop: () => sandbox.stop(),
  };
}
