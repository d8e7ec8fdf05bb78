// npm run test:cluster: builds the image, then runs scenario.ts in new Linux namespaces.
import { spawn } from 'child_process';
import { once } from 'events';
import path from 'path';
import { Sandbox } from '../stack';
import { buildImages } from './images';

async function main(): Promise<number> {
  if (process.getuid() !== 0) {
    throw new Error('A kubelet needs root. Run: sudo env "PATH=$PATH" npm run test:cluster');
  }
  const sandbox = new Sandbox('images');
  try {
    console.log('Building the image from the Dockerfile');
    const archives = await buildImages(sandbox);
    const scenario = spawn(
      'setpriv',
      [
        ...['--pdeathsig=KILL', 'unshare', '--mount', '--net', '--ipc', '--uts', '--pid'],
        ...['--fork', '--mount-proc', '--kill-child', 'bash', path.join(__dirname, 'isolate.sh')],
        ...[process.execPath, ...process.execArgv, path.join(__dirname, 'scenario.ts'), archives],
      ],
      { stdio: 'inherit' },
    );
    // Ctrl-C reaches the scenario too, which needs time to delete its containers.
    process.on('SIGINT', () => undefined);
    const [code] = await once(scenario, 'exit');
    return code ?? 1;
  } finally {
    await sandbox.stop();
  }
}

main().then(process.exit, (error: Error) => {
  console.error(error.message);
  process.exit(1);
});
