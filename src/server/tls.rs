//! The TLS handshake on the client port.

use std::io;
use std::sync::Arc;

use pingora::tls::{ServerConfig, ServerTlsStream, TlsAcceptor};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

const HANDSHAKE_RECORD: u8 = 22;
const USE_HTTPS: &[u8] = b"HTTP/1.1 400 Bad Request\r\n\
    content-type: application/json\r\n\
    connection: close\r\n\r\n\
    {\"type\":\"error\",\"error\":{\"type\":\"invalid_request_error\",\
    \"message\":\"this port speaks TLS: use https:// in the base URL\"}}";

/// Returns the stream, and whether the client chose HTTP/2.
pub async fn accept(
    mut connection: TcpStream,
    server: Arc<ServerConfig>,
    first_byte: u8,
) -> io::Result<(ServerTlsStream<TcpStream>, bool)> {
    if first_byte != HANDSHAKE_RECORD {
        connection.write_all(USE_HTTPS).await?;
        connection.shutdown().await?;
        // Closing with the request unread would reset the connection before the client saw the reply.
        tokio::io::copy(&mut connection, &mut tokio::io::sink()).await?;
        return Err(io::ErrorKind::InvalidData.into());
    }
    let stream = TlsAcceptor::from(server).accept(connection).await?;
    let speaks_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
    Ok((stream, speaks_http2))
}
