import { issueCertificate } from './certificates';
import { Database, DatabaseOptions, launchDatabase, PASSWORD } from './database';
import { reservePort, LOOPBACK } from './ports';
import { resolveCommand, executeCommand, formatFlags } from './programs';
import { Sandbox } from './sandbox';
import { copyFromTemplate } from './template';
import { POSTGRES_VERSION } from './versions';

const USER = 'postgres';

// PostgreSQL does not run as root.
const isRoot = process.getuid() === 0;
const resolveUnprivilegedCommand = (program: string) => [
  ...(isRoot ? ['setpriv', '--reuid=nobody', '--regid=nogroup', '--clear-groups'] : []),
  ...resolveCommand(program),
];
const chownSandbox = async ({ directory }: Sandbox) =>
  isRoot && executeCommand(['chown', '-R', 'nobody:nogroup', directory]);

export function startPostgres(options: DatabaseOptions = {}): Promise<Database> {
  return Sandbox.build('postgres', async (sandbox) => {
    const data = sandbox.resolvePath('data');
    await copyFromTemplate(`postgres-${POSTGRES_VERSION}`, data, () =>
      initialiseDataDirectory(sandbox, data),
    );
    const tls = options.tls ? await issueCertificate(sandbox) : undefined;
    await chownSandbox(sandbox);
    const port = await reservePort();
    const settings = formatFlags({
      port,
      listen_addresses: LOOPBACK,
      unix_socket_directories: '',
      wal_level: 'logical',
      ...(!options.durable && { fsync: 'off' }),
      ...(tls && { ssl: 'on', ssl_cert_file: tls.certificate, ssl_key_file: tls.key }),
      ...options.settings,
    });
    const server = await launchDatabase(
      sandbox,
      [...resolveUnprivilegedCommand('postgres'), '-D', data, ...settings],
      {
        ready: () =>
          executeCommand([
            ...resolveCommand('pg_isready'),
            '-h',
            LOOPBACK,
            '-p',
            `${port}`,
            '-U',
            USER,
          ]),
        shutdownSignal: 'SIGINT',
        // Unlike SIGKILL, this also terminates the backends and frees shared memory.
        killSignal: 'SIGQUIT',
      },
    );
    return { port, user: USER, ca: tls?.ca, ...server };
  });
}

async function initialiseDataDirectory(sandbox: Sandbox, data: string) {
  const pwfile = sandbox.writeFile('password', PASSWORD);
  await chownSandbox(sandbox);
  const settings = {
    pgdata: data,
    username: USER,
    pwfile,
    auth: 'scram-sha-256',
    locale: 'C.UTF-8',
  };
  await executeCommand(
    [...resolveUnprivilegedCommand('initdb'), '--no-sync', ...formatFlags(settings)],
    { cwd: '/' },
  );
}
