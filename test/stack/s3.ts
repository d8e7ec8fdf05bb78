import { reservePort, LOOPBACK } from './ports';
import { resolveCommand, formatFlags } from './programs';
import { Sandbox } from './sandbox';
import { httpGet } from '../support/http';

/** MinIO, with no buckets. Clients need path-style addressing. */
export function startS3({
  port,
  secretKey = 'stack-s3-secret',
}: { port?: number; secretKey?: string } = {}) {
  return Sandbox.build('s3', async (sandbox) => {
    const accessKey = 'stack-access';
    const address = `${LOOPBACK}:${port ?? (await reservePort())}`;
    const endpoint = `http://${address}`;
    const settings = formatFlags({ address, 'certs-dir': sandbox.resolvePath('certs') });
    await sandbox.start(
      'minio',
      [...resolveCommand('minio'), 'server', ...settings, sandbox.resolvePath('data')],
      {
        env: {
          MINIO_ROOT_USER: accessKey,
          MINIO_ROOT_PASSWORD: secretKey,
          MINIO_BROWSER: 'off',
          MINIO_UPDATE: 'off',
        },
        ready: () => httpGet(`${endpoint}/minio/health/cluster`),
      },
    );
    return { endpoint, accessKey, secretKey, stop: () => sandbox.stop() };
  });
}
