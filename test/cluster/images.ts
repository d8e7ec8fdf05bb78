import fs from 'fs';
import path from 'path';
import { executeCommand, runProgram, Sandbox } from '../stack';

export const IMAGE = { registry: 'localhost', repository: 'doris-streaming-operator' };
export const PAUSE_IMAGE = 'localhost/pause:test';

/** Two tags of the same image, so that an upgrade changes the image reference. */
export const TAGS = ['before', 'after'];

const BASE_IMAGE = 'localhost/base:test';
const TOOLS = ['/bin/sh', '/usr/bin/env', '/bin/find', '/bin/ln', '/bin/mkdir', '/bin/sleep'];
const CERTIFICATES = '/etc/ssl/certs/ca-certificates.crt';

/** Builds the project's Dockerfile and a pause image. Returns the directory of their archives. */
export async function buildImages(sandbox: Sandbox): Promise<string> {
  const storage = [
    '--root',
    sandbox.resolvePath('storage'),
    '--runroot',
    sandbox.resolvePath('run'),
  ];
  const runBuildah = (...args: string[]) =>
    runProgram('buildah', [...storage, '--storage-driver=vfs', ...args], {
      env: { BUILDAH_ISOLATION: 'chroot', TMPDIR: sandbox.directory },
    });
  const buildImage = (tag: string, ...args: string[]) =>
    runBuildah('bud', '--pull-never', '-t', tag, ...args);
  const buildFromText = (tag: string, text: string) =>
    buildImage(tag, '-f', sandbox.writeFile('Containerfile', text), sandbox.resolvePath('base'));

  await copyBaseFiles(sandbox.resolvePath('base'));
  const registry = (await executeCommand(['npm', 'config', 'get', 'registry'])).trim();
  await buildFromText(
    BASE_IMAGE,
    `FROM scratch
     COPY . /
     ENV PATH=/usr/local/bin:/usr/bin:/bin
     ENV npm_config_registry=${registry} npm_config_cafile=${CERTIFICATES}`,
  );
  await buildFromText(PAUSE_IMAGE, `FROM ${BASE_IMAGE}\nENTRYPOINT ["sleep", "infinity"]`);
  await buildImage('product', `--build-arg=BASE_IMAGE=${BASE_IMAGE}`, '.');

  const archives = sandbox.resolvePath('archives');
  fs.mkdirSync(archives);
  await runBuildah('push', PAUSE_IMAGE, `docker-archive:${archives}/pause.tar:${PAUSE_IMAGE}`);
  for (const tag of TAGS) {
    const name = `${IMAGE.registry}/${IMAGE.repository}:${tag}`;
    await runBuildah('push', 'product', `docker-archive:${archives}/${tag}.tar:${name}`);
  }
  return archives;
}

/** Assembles a base image from this machine's Node.js, npm and tools, so that none is pulled. */
async function copyBaseFiles(root: string) {
  const preparePath = (file: string) => {
    fs.mkdirSync(path.dirname(root + file), { recursive: true });
    return root + file;
  };
  const libraries = (await executeCommand(['ldd', process.execPath, ...TOOLS])).match(
    /\/\S+(?= \(0x)/g,
  );
  for (const file of new Set([...TOOLS, ...(libraries ?? []), CERTIFICATES])) {
    fs.copyFileSync(file, preparePath(file));
  }
  fs.copyFileSync(process.execPath, preparePath('/usr/local/bin/node'));
  const npmCli = fs.realpathSync((await executeCommand(['sh', '-c', 'command -v npm'])).trim());
  await executeCommand([
    'cp',
    '-RL',
    path.join(npmCli, '../..'),
    preparePath('/usr/local/lib/npm'),
  ]);
  fs.symlinkSync('../lib/npm/bin/npm-cli.js', preparePath('/usr/local/bin/npm'));
  fs.writeFileSync(preparePath('/etc/passwd'), 'root:x:0:0::/root:/bin/sh\n');
  fs.mkdirSync(preparePath('/tmp'));
}
