import { once } from 'events';
import http from 'http';
import https from 'https';
import { text } from 'stream/consumers';

/** Returns the body of a 200 response. Throws on any other status. */
export async function httpGet(url: string, options: https.RequestOptions = {}): Promise<string> {
  const request = (url.startsWith('https:') ? https : http).get(url, options);
  const [response] = await once(request, 'response');
  const body = await text(response);
  if (response.statusCode !== 200)
    throw new Error(`${url} returned status ${response.statusCode}: ${body}`);
  return body;
}
