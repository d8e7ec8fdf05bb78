import { once } from 'events';
import { AddressInfo, connect, createServer, Socket } from 'net';
import { performance } from 'perf_hooks';
import { setTimeout } from 'timers/promises';
import type { Database } from '../test/stack';
import { LOOPBACK } from '../test/stack/ports';

/**
 * Returns `server` behind a proxy that adds at least `roundTripMs` to each round trip. Unlike the
 * tests' `TcpProxy`, it delays chunks concurrently and propagates backpressure, as a network does.
 */
export async function addRoundTripDelay(server: Database, roundTripMs: number): Promise<Database> {
  const proxy = createServer({ allowHalfOpen: true }, (client) => {
    const upstream = connect({ port: server.port, host: LOOPBACK, allowHalfOpen: true });
    forwardWithDelay(client, upstream, roundTripMs / 2);
    forwardWithDelay(upstream, client, roundTripMs / 2);
  });
  await once(proxy.listen(0, LOOPBACK), 'listening');
  const stop = async () => {
    proxy.close();
    await server.stop();
  };
  return { ...server, port: (proxy.address() as AddressInfo).port, stop };
}

function forwardWithDelay(sender: Socket, receiver: Socket, delayMs: number): void {
  let queue = Promise.resolve();
  const schedule = (action: () => unknown) => {
    const dueTime = performance.now() + delayMs;
    queue = queue.then(async () => {
      // Timers have a resolution of 1 ms, and can fire early by that much.
      while (performance.now() < dueTime) await setTimeout(1);
      action();
    });
  };
  sender.setNoDelay();
  sender.on('data', (chunk) => schedule(() => receiver.write(chunk) || sender.pause()));
  receiver.on('drain', () => sender.resume());
  sender.on('end', () => schedule(() => receiver.end()));
  sender.on('error', () => schedule(() => receiver.destroy()));
}
