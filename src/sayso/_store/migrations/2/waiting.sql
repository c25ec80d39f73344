-- With the id in the index, the console can list what waits without reading the requests themselves.
DROP INDEX requests_by_status;
CREATE INDEX requests_by_status ON requests (status, expires, id);
