import type { Socket } from 'net';
import { connect, ConnectionOptions, TLSSocket } from 'tls';

/** Private members of a mysql2 2.3.3 connection. */
export interface DriverTransport {
  packetParser: { execute(chunk: Buffer): void };
  write(bytes: Buffer): void;
  startTLS(onSecure: () => void): void;
}

/**
 * mysql2 2.3.3 does not verify host names, so Node's TLS client replaces its upgrade step. The
 * password is sent only after the handshake. `onSocket` must handle the new socket's errors.
 */
export function replaceTlsUpgrade(
  connection: object,
  options: ConnectionOptions & { socket: Socket },
  onSocket: (tlsSocket: TLSSocket) => void,
): void {
  const driver = connection as DriverTransport;
  driver.startTLS = (onSecure) => {
    const tlsSocket = connect(options, onSecure);
    tlsSocket.on('data', (chunk: Buffer) => driver.packetParser.execute(chunk));
    driver.write = (bytes) => void tlsSocket.write(bytes);
    onSocket(tlsSocket);
  };
}
