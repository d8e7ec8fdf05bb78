// Runs the stand-in, with its options as JSON in DORIS_STAND_IN.
import { once } from 'events';
import type { Server, Socket } from 'net';
import { Cluster, ClusterOptions } from './cluster';
import { createControl, createControlServer } from './control';
import { Storage } from './data/storage';
import { createBackendHandler } from './http/backend';
import { createFrontendHandler } from './http/frontend';
import { createHttpServer } from './http/server';
import { createSqlServer } from './sql/server';

async function listenOnLoopback(server: Server, port: number): Promise<void> {
  await once(server.listen(port, '127.0.0.1'), 'listening');
}

/** Starts the backend, and returns a function that stops or restarts it. */
async function startBackend(cluster: Cluster): Promise<(up: boolean) => Promise<void>> {
  const server = createHttpServer(cluster, createBackendHandler(cluster));
  const sockets = new Set<Socket>();
  server.on('connection', (socket) =>
    sockets.add(socket.on('close', () => sockets.delete(socket))),
  );
  await listenOnLoopback(server, cluster.options.ports.backendPort);
  return async (up) => {
    if (up === cluster.backend.up) return;
    if (up) {
      await listenOnLoopback(server, cluster.options.ports.backendPort);
    } else {
      server.close();
      for (const socket of sockets) socket.destroy();
      cluster.transactions.abortAll('coordinate BE is down');
    }
    cluster.backend.up = up;
  };
}

async function main(): Promise<void> {
  const options: ClusterOptions = JSON.parse(process.env.DORIS_STAND_IN ?? '');
  const cluster = new Cluster(options, await Storage.open(options.mariadb));
  const setBackendUp = await startBackend(cluster);
  await listenOnLoopback(
    createHttpServer(cluster, createFrontendHandler(cluster)),
    options.ports.httpPort,
  );
  await listenOnLoopback(createSqlServer(cluster), options.ports.queryPort);
  await listenOnLoopback(
    createControlServer(createControl(cluster, setBackendUp)),
    options.ports.controlPort,
  );
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
