import { randomInt } from 'node:crypto';
import { createServer } from 'node:net';

// Below the range that the kernel hands to outgoing connections, so that none of those takes a port
// before its program binds it, or while the API server restarts.
const lowest = 15_000;
const highest = 32_000;

const handedOut = new Set<number>();

/** A port that is free on loopback, for a program that must be told one. */
export async function freePort(): Promise<number> {
  for (let attempt = 0; attempt < 200; attempt++) {
    const port = randomInt(lowest, highest);
    if (handedOut.has(port)) continue;
    handedOut.add(port);
    if (await canBind(port)) return port;
  }
  throw new Error(`No port between ${lowest} and ${highest} can be opened on 127.0.0.1`);
}

function canBind(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer();
    server.once('error', () => resolve(false));
    server.listen(port, '127.0.0.1', () => server.close(() => resolve(true)));
  });
}
