import fs from 'fs';
import { createRequire } from 'module';
import path from 'path';
import type { ClusterOptions } from '../doris-stand-in/cluster';
import { Control, createRemoteControl } from '../doris-stand-in/control';
import { issueCertificate } from './certificates';
import { PASSWORD } from './database';
import { startMariadb } from './mysql';
import { reservePort, LOOPBACK } from './ports';
import { Sandbox } from './sandbox';

export type DorisOptions = Pick<
  ClusterOptions,
  | 'version'
  | 'computeGroups'
  | 'backends'
  | 'unicodeNames'
  | 'lowerCaseNames'
  | 'sqlMode'
  | 'schemaChangeMs'
> & {
  /** Enables HTTPS, and optional TLS on the SQL port, with a certificate for `localhost` only. */
  tls?: boolean;
};

export interface Doris {
  host: string;
  httpPort: number;
  queryPort: number;
  /** An administrator. */
  user: string;
  password: string;
  /** With `tls`: the CA certificate as PEM text. */
  ca?: string;
  /** The stand-in only, like `controlPort` and `control`. */
  backendPort: number;
  controlPort: number;
  control: Control;
  /** Returns the stand-in's error log. */
  log(): string;
  stop(): Promise<void>;
}

/** The data is temporary, so the stand-in's MariaDB storage trades durability for speed. */
const STORAGE_SETTINGS = {
  debug_no_sync: 1,
  disable_log_bin: 1,
  innodb_buffer_pool_size: '1G',
  innodb_doublewrite: 0,
  innodb_file_per_table: 0,
  innodb_flush_log_at_trx_commit: 0,
  innodb_flush_method: 'nosync',
  innodb_stats_persistent: 0,
  max_allowed_packet: '1G',
};

/** The directories that `npm run test:doris` runs. */
const LIVE_TEST_PATH = /\/test\/(doris-conformance|e2e)\//;

/** Starts the stand-in. If DORIS_URL is set and `options` is empty, returns that Doris instead. */
export async function startDoris(options: DorisOptions = {}): Promise<Doris> {
  if (Object.values(options).some((value) => value !== undefined)) return startStandIn(options);
  const url = process.env.DORIS_URL;
  if (url) return removeControls(parseDorisUrl(new URL(url)));
  const standIn = await startStandIn({});
  // A test that would fail against DORIS_URL must fail in `npm test` too.
  const testPath = globalThis.__vitest_worker__?.filepath ?? '';
  return LIVE_TEST_PATH.test(testPath) ? removeControls(standIn) : standIn;
}

/** Counts loaded rows and drops them; see `control.counts` and `control.commits`. */
export function startDorisSink(sink: ClusterOptions['sink'] = {}): Promise<Doris> {
  return startStandIn({ sink });
}

type CommonFields = Omit<Doris, 'backendPort' | 'controlPort' | 'control' | 'log'>;

function removeControls(doris: CommonFields): Doris {
  const throwUnavailable = (): never => {
    throw new Error(
      "This test also runs against DORIS_URL, which has no controls. To use the stand-in's, " +
        "pass { version: '4.x' } to startDoris or useDoris.",
    );
  };
  return {
    ...doris,
    backendPort: NaN,
    controlPort: NaN,
    control: new Proxy({} as Control, { get: () => throwUnavailable }),
    log: throwUnavailable,
  };
}

function parseDorisUrl(url: URL): CommonFields {
  return {
    host: url.hostname,
    httpPort: Number(url.port || 80),
    queryPort: Number(url.searchParams.get('queryPort') ?? 9030),
    user: decodeURIComponent(url.username) || 'root',
    password: decodeURIComponent(url.password),
    stop: async () => undefined,
  };
}

function startStandIn({
  tls,
  ...clusterOptions
}: DorisOptions & Pick<ClusterOptions, 'sink'>): Promise<Doris> {
  return Sandbox.build('doris', async (sandbox) => {
    const issued = tls ? await issueCertificate(sandbox) : undefined;
    const ports = {
      httpPort: await reservePort(),
      backendPort: await reservePort(),
      queryPort: await reservePort(),
      controlPort: await reservePort(),
    };
    const control = createRemoteControl(ports.controlPort);
    const mariadb = await startMariadb({ settings: STORAGE_SETTINGS });
    const options: ClusterOptions = {
      ...clusterOptions,
      ports,
      password: PASSWORD,
      mariadb: { port: mariadb.port, user: mariadb.user, password: mariadb.password },
      certificate: issued && {
        key: fs.readFileSync(issued.key, 'utf8'),
        cert: fs.readFileSync(issued.certificate, 'utf8'),
      },
    };
    const compiler = createRequire(__filename).resolve('esbuild-register');
    const main = path.join(__dirname, '../doris-stand-in/main.ts');
    await sandbox
      .start('stand-in', [process.execPath, '-r', compiler, main], {
        env: { DORIS_STAND_IN: JSON.stringify(options), AWS_EC2_METADATA_DISABLED: 'true' },
        ready: () => control.listHeldLabels(),
      })
      .catch(async (error) => {
        await mariadb.stop();
        throw error;
      });
    const stop = async () => {
      await sandbox.stop();
      await mariadb.stop();
    };
    const log = () => fs.readFileSync(sandbox.resolvePath('stand-in.log'), 'utf8');
    const host = tls ? 'localhost' : LOOPBACK;
    return { host, ...ports, user: 'root', password: PASSWORD, ca: issued?.ca, control, log, stop };
  });
}
