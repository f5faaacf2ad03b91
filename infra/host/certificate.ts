import { isIP } from 'node:net';
import selfsigned from 'selfsigned';

/** A key and its certificate in PEM, under the names that `https.createServer` takes. */
export interface Certificate {
  key: string;
  cert: string;
}

// The tags of a GeneralName in RFC 5280.
const dnsName = 2;
const ipAddress = 7;

/** A server certificate for these names and addresses. It is its own authority: clients trust `cert`. */
export function selfSignedCertificate(hosts: readonly string[]): Certificate {
  const altNames = hosts.map((host) =>
    isIP(host) ? { type: ipAddress, ip: host } : { type: dnsName, value: host },
  );
  const generated = selfsigned.generate([{ name: 'commonName', value: 'kubetender' }], {
    keySize: 2048,
    algorithm: 'sha256',
    // A client whose clock is a little behind must not see a certificate from the future.
    notBeforeDate: new Date(Date.now() - 3_600_000),
    extensions: [
      { name: 'basicConstraints', cA: true },
      { name: 'keyUsage', digitalSignature: true, keyEncipherment: true, keyCertSign: true },
      { name: 'extKeyUsage', serverAuth: true },
      { name: 'subjectAltName', altNames },
    ],
  });
  return { key: generated.private, cert: generated.cert };
}
