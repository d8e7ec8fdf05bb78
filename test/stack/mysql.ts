import fs from 'fs';
import path from 'path';
import { createConnection } from 'mysql2/promise';
import { issueCertificate } from './certificates';
import { Database, DatabaseOptions, launchDatabase, PASSWORD, Settings } from './database';
import { reservePort, LOOPBACK } from './ports';
import { resolveCommand, isEmulated, executeCommand, formatFlags } from './programs';
import { Sandbox } from './sandbox';
import { copyFromTemplate } from './template';
import { MYSQL_RELEASE, MYSQL_VERSION } from './versions';

const USER = 'admin';
const CREATE_SUPERUSER = `SET sql_log_bin = 0;
CREATE USER IF NOT EXISTS ${USER} IDENTIFIED BY '${PASSWORD}';
GRANT ALL ON *.* TO ${USER} WITH GRANT OPTION;
`;

interface Flavour {
  name: string;
  server: string;
  settings: Settings;
  initialise(data: string): Promise<unknown>;
}

const commonFlags = ['--no-defaults', ...(process.getuid() === 0 ? ['--user=root'] : [])];

/** On startup a server deletes all temporary tables in its TMPDIR, including other servers'. */
const executeWithPrivateTmpdir = (datadir: string, argv: string[]) =>
  executeCommand(argv, { env: { TMPDIR: path.dirname(datadir) } });

const mariadb: Flavour = {
  name: 'mariadb-10.11',
  server: 'mariadbd',
  settings: { log_bin: 'binlog', binlog_format: 'ROW', server_id: 1 },
  initialise: (data) =>
    executeWithPrivateTmpdir(data, [
      ...resolveCommand('mariadb-install-db'),
      '--no-defaults',
      '--skip-test-db',
      `--datadir=${data}`,
    ]),
};

const emulation: Settings = isEmulated ? { innodb_use_native_aio: 0 } : {};

/** Returns settings that apply the defaults of 8.0 to this version, where it supports them. */
function getVersionSettings(): Settings {
  if (MYSQL_VERSION < 8) {
    // conda-forge's build looks for its error messages in the wrong directory.
    const messageDirectory = path.resolve(resolveCommand('mysqld').pop(), '../../share/mysql');
    return { log_bin: 'binlog', server_id: 1, lc_messages_dir: messageDirectory };
  }
  return {
    mysqlx: 'OFF',
    ...(MYSQL_VERSION === 8.4 && { mysql_native_password: 'ON' }),
    ...(MYSQL_VERSION >= 9 && { gtid_mode: 'OFF', enforce_gtid_consistency: 'OFF' }),
  };
}

const mysql: Flavour = {
  name: `mysql-${MYSQL_RELEASE}`,
  server: 'mysqld',
  // MySQL's default character set, which conda-forge's build replaces with the three-byte utf8.
  settings: {
    character_set_server: 'utf8mb4',
    ...getVersionSettings(),
    ...emulation,
  },
  async initialise(datadir) {
    await executeWithPrivateTmpdir(datadir, [
      ...resolveCommand('mysqld'),
      ...commonFlags,
      '--initialize',
      ...formatFlags({ datadir, ...emulation }),
    ]);
    // Each copy then generates its own server_uuid.
    fs.rmSync(path.join(datadir, 'auto.cnf'));
  },
};

export const startMariadb = (options: DatabaseOptions = {}) => startServer(mariadb, options);
export const startMysql = (options: DatabaseOptions = {}) => startServer(mysql, options);

function startServer(flavour: Flavour, options: DatabaseOptions): Promise<Database> {
  return Sandbox.build(flavour.name, async (sandbox) => {
    const datadir = sandbox.resolvePath('data');
    await copyFromTemplate(flavour.name, datadir, () => flavour.initialise(datadir));
    const tls = options.tls ? await issueCertificate(sandbox) : undefined;
    const port = await reservePort();
    const settings = formatFlags({
      datadir,
      port,
      bind_address: LOOPBACK,
      socket: sandbox.resolvePath('socket'),
      tmpdir: sandbox.directory,
      init_file: sandbox.writeFile('init.sql', CREATE_SUPERUSER),
      ...flavour.settings,
      ...(!options.durable && { innodb_flush_log_at_trx_commit: 2, sync_binlog: 0 }),
      ...(tls && { ssl_ca: tls.caFile, ssl_cert: tls.certificate, ssl_key: tls.key }),
      ...options.settings,
    });
    const server = await launchDatabase(
      sandbox,
      [...resolveCommand(flavour.server), ...commonFlags, ...settings],
      {
        // The socket counts as a secure transport, so this works whatever the TLS settings.
        ready: async () => {
          const login = {
            socketPath: sandbox.resolvePath('socket'),
            user: USER,
            password: PASSWORD,
          };
          await (await createConnection(login)).end();
        },
        shutdownSignal: 'SIGTERM',
      },
    );
    return { port, user: USER, ca: tls?.ca, ...server };
  });
}
