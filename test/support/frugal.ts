import type { Certificate } from '../../infra/host/certificate.ts';
import type { SandboxOptions } from '../../infra/sandbox/sandbox.ts';

/** For loopback, from `setup.js`. Outside jest there is none, and each server makes its own. */
export const sharedCertificate: Certificate | undefined =
  process.env.KUBETENDER_TEST_CERTIFICATE && JSON.parse(process.env.KUBETENDER_TEST_CERTIFICATE);

/**
 * Spares a sandbox a new RSA key, and the API server's fair queueing, which takes a tenth of its time
 * and acts only under overload. A flag in `options` overrides that.
 */
export function frugal<Options extends SandboxOptions>(options?: Options): Options {
  const flags = ['--enable-priority-and-fairness=false', ...(options?.flags ?? [])];
  return { certificate: sharedCertificate, ...options, flags };
}
