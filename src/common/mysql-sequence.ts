/** Private members of a mysql2 2.3.3 connection. */
interface DriverInternals {
  sequenceId: number;
  handlePacket(packet?: { sequenceId: number }): void;
}

/**
 * A server that closes a session sends its last packet with sequence ID 0, even during a query.
 * mysql2 would then print a plain-text warning into the JSON log, and ignore the mismatch.
 */
export function disableSequenceIdCheck(connection: object): void {
  const driver = connection as DriverInternals;
  const handlePacket = driver.handlePacket.bind(driver);
  driver.handlePacket = (packet) => {
    if (packet) driver.sequenceId = packet.sequenceId;
    handlePacket(packet);
  };
}
