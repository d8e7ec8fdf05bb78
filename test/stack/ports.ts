import { randomInt } from 'crypto';
import dgram from 'dgram';
import { once } from 'events';
import net from 'net';
import { waitUntil } from '../support/wait-until';

export const LOOPBACK = '127.0.0.1';

/**
 * Reserves a port below Linux's ephemeral range, so no outgoing connection uses it. The reservation
 * applies across processes, and lasts until this process exits.
 */
export function reservePort(): Promise<number> {
  return waitUntil(async () => {
    const port = randomInt(10_000, 30_000);
    // Binding the UDP port of the same number acts as an exclusive lock.
    await once(dgram.createSocket('udp4').bind(port, LOOPBACK).unref(), 'listening');
    const server = net.createServer().listen(port, LOOPBACK);
    await once(server, 'listening');
    await once(server.close(), 'close');
    return port;
  });
}
