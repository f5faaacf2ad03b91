import { tsImport } from 'tsx/esm/api';
import { builderFor } from './built.js';

/** Builds the `kubetender` bin and a certificate once for all test files. */
export default async function setUp() {
  const { folder, buildCommand } = await builderFor('command');
  process.env.KUBETENDER_TEST_BIN = await buildCommand(folder);
  const host = await tsImport('../../infra/host/certificate.ts', import.meta.url);
  const certificate = host.selfSignedCertificate(['127.0.0.1', 'localhost']);
  process.env.KUBETENDER_TEST_CERTIFICATE = JSON.stringify(certificate);
}
